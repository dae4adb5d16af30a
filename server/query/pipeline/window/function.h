#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/query/expression/expression.h"
#include "server/query/memory_budget.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/pipeline/window/bounds.h"

// The window functions of $setWindowFields. Each is a row of a table, with a parser that fills in a
// Function, and a Column that computes it as the documents of a partition go by.
namespace ostraca::query::window {

struct FunctionType;

// One output field, parsed. Which members are set depends on the type.
struct Function {
  const FunctionType* type = nullptr;
  Bounds bounds;
  std::optional<Expression> input;
  std::optional<SortPattern> order;  // What it ranks documents by.
  const FieldPath* axis = nullptr;   // The stage's sortBy field, if its values are read.
  const Collator* collator = nullptr;

  std::int64_t n = 1;
  std::int64_t unit_millis = 0;  // Zero if the axis holds numbers.
  std::vector<double> fractions;
  OwnedValue fallback;  // Of $shift.
  OwnedValue weight;    // Of $expMovingAvg.
  OwnedValue least;     // Of $minMaxScaler's results, with the next.
  OwnedValue greatest;
};

// What a function keeps of one document.
struct Sample {
  Sample(const Function& function, DocumentView document, Arena& scratch);
  std::size_t cost() const {
    return sizeof(Sample) + value.get().bytes().size() + position.get().bytes().size() + key.size();
  }

  OwnedValue value;     // Of the input.
  OwnedValue position;  // On the axis.
  std::string key;      // In the order.
};

// One function's values in one partition.
class Column {
 public:
  virtual ~Column() = default;

  virtual void feed(Sample sample) = 0;
  virtual void end_partition() {}
  // For the earliest document that has been fed and has no value yet, of which there must be one.
  virtual bool is_ready() = 0;
  // Its value, which lasts until the next call. It is not missing.
  virtual Value take() = 0;
};

using ColumnMaker = std::unique_ptr<Column> (*)(const Function& function, MemoryBudget& memory);

// What a function's parser is given.
struct FunctionSpec {
  std::string_view name;
  Value argument;
  bool has_window;
  const SortPattern* sort;  // Null if the stage has none.
  const Environment& environment;

  Expression expression(Value spec) const { return Expression::parse(spec, environment); }
  // Throws Error(FailedToParse).
  [[noreturn]] void reject(std::string_view need) const;
};

struct FunctionType {
  std::string_view name;
  void (*parse)(const FunctionSpec& spec, Function& function);
  ColumnMaker create;
  int code_if_accompanied = 0;  // Set if it takes no window, nor any other field.
};

// `spec` is {$name: argument, window: ...}. The result refers to it and to `sort`.
Function parse_function(DocumentView spec, const SortPattern* sort, const Environment& environment);

// The functions that run along a partition, and have no window.
std::unique_ptr<Column> make_rank(const Function& function, MemoryBudget& memory);
std::unique_ptr<Column> make_dense_rank(const Function& function, MemoryBudget& memory);
std::unique_ptr<Column> make_document_number(const Function& function, MemoryBudget& memory);
std::unique_ptr<Column> make_last_observation(const Function& function, MemoryBudget& memory);
std::unique_ptr<Column> make_moving_average(const Function& function, MemoryBudget& memory);
std::unique_ptr<Column> make_linear_fill(const Function& function, MemoryBudget& memory);

}  // namespace ostraca::query::window
