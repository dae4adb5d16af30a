#pragma once

#include <deque>
#include <memory>

#include "server/query/pipeline/window/function.h"

namespace ostraca::query::window {

// The samples in a window, in order.
struct Samples {
  using Iterator = std::deque<Sample>::const_iterator;

  Iterator begin() const { return first; }
  Iterator end() const { return last; }
  bool empty() const { return first == last; }
  std::int64_t size() const { return last - first; }
  const Sample& front() const { return *first; }
  const Sample& back() const { return last[-1]; }

  Iterator first;
  Iterator last;
};

// What a function knows of the samples in its window, which leave in the order that they entered.
// Adding or removing one takes constant or logarithmic time.
class Aggregate {
 public:
  virtual ~Aggregate() = default;

  virtual void add(const Sample& /*sample*/) {}
  virtual void remove(const Sample& /*sample*/) {}
  // If not, a window that only grows need not keep its samples, and result() is given none.
  virtual bool reads_window() const { return false; }
  // Whether apply() reads its sample. If not, a whole partition's window need keep none.
  virtual bool reads_current() const { return false; }
  // Not missing. It lies in the arena, the samples or this object.
  virtual Value result(Samples window, Arena& arena) = 0;
  // Makes a document's value from its window's result, which many documents may share.
  virtual Value apply(Value result, const Sample& /*current*/, Arena& /*arena*/) { return result; }
};

enum class End : std::uint8_t { kHead, kTail };
enum class Shape : std::uint8_t { kOne, kArray };  // Of a result.
enum class RankBy : std::uint8_t { kValue, kValueDescending, kSortKey };
enum class Items : std::uint8_t { kValues, kElements };
enum class Total : std::uint8_t { kSum, kMean };
enum class Of : std::uint8_t { kPopulation, kSample };

template <class... Options>
using AggregateMaker = std::unique_ptr<Aggregate>(const Function& function, MemoryBudget& memory,
                                                  Options... options);

// Moves the function's window along a partition.
std::unique_ptr<Column> make_framed_column(const Function& function, MemoryBudget& memory,
                                           std::unique_ptr<Aggregate> aggregate);

// The accumulator of $group with the function's name, for a window that only grows.
AggregateMaker<> make_accumulated;

// Of numbers.
AggregateMaker<Total> make_total;
AggregateMaker<Of> make_deviation, make_covariance;
AggregateMaker<Shape> make_percentiles;
AggregateMaker<> make_derivative, make_integral, make_scaler;

// Of any values. An array holds up to n.
AggregateMaker<End, Shape> make_outermost;
AggregateMaker<RankBy, End, Shape> make_ranked;
AggregateMaker<Items> make_list, make_set;

}  // namespace ostraca::query::window
