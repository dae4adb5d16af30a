#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace ostraca::test {

class Bench;

// Times are in seconds. What a row does not measure is empty.
struct Measurement {
  double value = 0;  // In the row's unit.
  std::optional<double> p50;
  std::optional<double> p99;
  std::optional<double> server_cpu;  // For each operation, as is the next.
  std::optional<double> client_cpu;
  bool cut_short = false;  // It was stopped, so the true value is greater.
};

struct Unit {
  std::string_view suffix;
  bool more_is_better;
};
inline constexpr Unit kPerSecond{"/s", true};
inline constexpr Unit kDocumentsPerSecond{" docs/s", true};
inline constexpr Unit kMilliseconds{" ms", false};
inline constexpr Unit kSeconds{" s", false};
inline constexpr Unit kMebibytes{" MiB", false};
inline constexpr Unit kTimes{"x", false};
inline constexpr Unit kPercentOfCore{"% of a core", false};

// Either how many times better than the best peer Ostraca must be, or a value to stay under.
struct Goal {
  double ratio = 0;
  double under = 0;
};

struct Row {
  std::string_view name;
  Unit unit;
  Goal cluster_goal;
  Goal single_goal;
  // Throws Error if the servers give a wrong answer. Empty if the row does not apply to them.
  std::optional<Measurement> (*run)(Bench& bench);
};

// The families, in the order in which they run.
std::span<const Row> idle_rows();
std::span<const Row> operation_rows();
std::span<const Row> long_array_rows();
std::span<const Row> analytic_rows();
std::span<const Row> series_rows();
std::span<const Row> upkeep_rows();
std::span<const Row> view_rows();
std::span<const Row> disturbance_rows();

}  // namespace ostraca::test
