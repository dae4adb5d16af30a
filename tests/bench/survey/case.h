#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/bench/bench.h"

namespace ostraca::test {

// A digest of what a system answered, in which the order of fields, the width of integers and the
// last digits of fractions do not count. Threading: any thread may add to it.
class Answer {
 public:
  enum class Rule {
    kRows,     // The order of rows does not count.
    kOrdered,  // It does.
    kSets,     // Nor does that of an array's elements.
    kCount,    // Only the number of rows counts.
  };

  explicit Answer(Rule rule = Rule::kRows) : rule_(rule) {}

  void add(Value row, std::int64_t position = 0);
  void add_collection(Bench& bench, const std::string& name);
  std::int64_t rows() const { return rows_; }
  std::int64_t digest() const { return static_cast<std::int64_t>(digest_.load()); }

 private:
  std::uint64_t hash(Value value) const;

  Rule rule_;
  std::atomic<std::int64_t> rows_ = 0;
  std::atomic<std::uint64_t> digest_ = 0;
};

struct Outcome {
  Cost cost;
  std::int64_t rows = 0;
  std::int64_t digest = 0;
};

Cost least_of(Cost left, Cost right);  // Of each measure.

// How the servers are started.
enum class Setting { kDefault, kTls, kSmallCache };

struct Case {
  std::string name;
  // Throws Error if the servers refuse.
  std::function<Outcome(Bench&)> run;
  Setting setting = Setting::kDefault;
  std::string script;  // A kept outcome holds only while this stays the same.
};

// The collection that a case which writes starts afresh.
inline constexpr char kScratch[] = "scratch";
void drop_collection(Bench& bench, const std::string& name);

// Bench::share() between two quiet moments, so that the CPU includes the work that it left behind.
Cost time_writes(Bench& bench, const Load& load, std::int64_t count,
                 FunctionRef<void(Worker&, std::int64_t)> operation);
void wait_for_quiet(Bench& bench);

// Null if there is none of that name.
const Dataset* find_dataset(std::string_view name);
// Sixteen hexadecimal digits that look random.
std::string key_of(std::int64_t id);

std::vector<Case> scripted_cases(const std::string& path);
std::vector<Case> ycsb_cases();
Case order_entry_case();
std::vector<Case> stream_cases();
Case restore_case(const std::string& program);

}  // namespace ostraca::test
