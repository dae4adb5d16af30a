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

using AggregateMaker = std::unique_ptr<Aggregate>(const Function& function, MemoryBudget& memory);

// Moves the function's window along a partition.
std::unique_ptr<Column> make_framed_column(const Function& function, MemoryBudget& memory,
                                           std::unique_ptr<Aggregate> aggregate);

// The accumulator of $group with the function's name, for a window that only grows.
AggregateMaker make_accumulated;

// Of numbers.
AggregateMaker make_sum, make_average, make_population_deviation, make_sample_deviation,
    make_population_covariance, make_sample_covariance, make_derivative, make_integral, make_median,
    make_percentiles;
// Of any values. Those in the plural give an array of up to n.
AggregateMaker make_first, make_last, make_firsts, make_lasts, make_least, make_greatest,
    make_leasts, make_greatests, make_top, make_bottom, make_tops, make_bottoms, make_push,
    make_concatenation, make_set, make_union, make_scaler;

}  // namespace ostraca::query::window
