#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "proto/arena.h"
#include "proto/compare.h"
#include "server/query/memory_budget.h"

namespace ostraca::query {

struct Environment;
struct NumberRun;

// The state of one accumulator for one group. It copies what it keeps.
class Accumulator {
 public:
  virtual ~Accumulator() = default;

  // Only the accumulators with a sortBy read the sort key.
  virtual void add(Value value, std::string_view sort_key) = 0;
  // Adds all the values of a run, or returns false if it has to see them one by one.
  virtual bool add_run(const NumberRun& /*run*/) { return false; }
  // Takes in what another's save() gave, as if its values had been added here.
  virtual void merge(Value saved) { add(saved, {}); }

  // Either ends its use, but that a growing window goes on adding after the result() of those that
  // give one number, value or object. The value is not missing, and lies in the arena or in the
  // accumulator.
  virtual Value result(Arena& arena) = 0;
  virtual Value save(Arena& arena) { return result(arena); }
};

struct AccumulatorOptions {
  const Collator* collator;
  MemoryBudget& memory;
  std::int64_t n = 1;                 // How many values the ...N accumulators keep.
  std::span<const double> fractions;  // Of $percentile and $median. They outlive the accumulator.
};

enum class AccumulatorSyntax : std::uint8_t {
  kExpression,  // {$sum: "$x"}
  kEmpty,       // {$count: {}}
  kInputAndN,   // {$minN: {input: "$x", n: 3}}
  kSorted,      // {$top: {output: "$x", sortBy: {y: 1}}}
  kSortedAndN,  // The same with n.
  kMedian,      // {$median: {input: "$x", method: "approximate"}}
  kPercentile,  // The same with p.
};

struct AccumulatorType {
  std::string_view name;
  std::unique_ptr<Accumulator> (*create)(const AccumulatorOptions& options);
  AccumulatorSyntax syntax = AccumulatorSyntax::kExpression;
};

// Throws for a name that is unknown or not supported.
const AccumulatorType& find_accumulator(std::string_view name);

// The values are still unparsed, and missing if the accumulator has no such argument.
struct AccumulatorArguments {
  Value input;
  Value n;
  Value order;
  std::vector<double> fractions;
};
AccumulatorArguments read_accumulator_arguments(const AccumulatorType& type, Value spec,
                                                const Environment& environment);

struct InputAndN {
  Value input;
  Value n;
};
InputAndN read_input_and_n(std::string_view name, Value spec);  // Both are still unparsed.

}  // namespace ostraca::query
