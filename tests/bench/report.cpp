#include "tests/bench/report.h"

#include <fmt/core.h>

#include <algorithm>

namespace ostraca::test {
namespace {

// How many times better `value` is than the best peer's.
std::optional<double> ratio_to_peers(const Row& row, double value,
                                     const std::vector<Results>& systems) {
  std::optional<double> worst;
  for (const Results& peer : systems) {
    if (peer.is_ostraca || !peer.measured.contains(&row)) continue;
    const double theirs = peer.measured.at(&row).value;
    const double ratio = row.unit.more_is_better ? value / theirs : theirs / value;
    worst = std::min(worst.value_or(ratio), ratio);
  }
  return worst;
}

std::string format_goal(const Row& row, Goal goal, double value, std::optional<double> ratio) {
  const auto verdict = [](bool met) { return met ? "met" : "**missed**"; };
  if (goal.under > 0) {
    return fmt::format("under {}{}: {}", goal.under, row.unit.suffix, verdict(value < goal.under));
  }
  if (goal.ratio == 0) return "";
  if (!ratio) return fmt::format("{}x", goal.ratio);
  return fmt::format("{}x: {}", goal.ratio, verdict(*ratio >= goal.ratio));
}

void print_line(const Row& row, const Results& results, const std::vector<Results>& systems) {
  if (results.failures.contains(&row)) {
    fmt::print("| {} | {} | **failed** | | | | | | |\n", row.name, results.system);
  }
  if (!results.measured.contains(&row)) return;
  const Measurement& measured = results.measured.at(&row);
  std::optional<double> ratio;
  std::string goal;
  if (results.is_ostraca) {
    ratio = ratio_to_peers(row, measured.value, systems);
    goal = format_goal(row, results.sharded ? row.cluster_goal : row.single_goal, measured.value,
                       ratio);
  }
  fmt::print("| {} | {} | {} | {} | {} | {} | {} | {} | {} |\n", row.name, results.system,
             format_value(row, measured), format_time(measured.p50), format_time(measured.p99),
             format_time(measured.server_cpu), format_time(measured.client_cpu),
             ratio ? format_number(*ratio) + "x" : "", goal);
}

void print_notes(const Results& results) {
  if (results.elections) {
    fmt::print("- {}: {} elections during the run.\n", results.system, *results.elections);
  }
  if (results.debug_build) {
    fmt::print("- {} is a debug build: a ratio against it alone flatters Ostraca.\n",
               results.system);
  }
  for (const auto& [row, message] : results.failures) {
    fmt::print("- {} failed {}: {}\n", results.system, row->name, message);
  }
}

}  // namespace

std::string format_number(double number) {
  if (number < 10) return fmt::format("{:.2f}", number);
  if (number < 100) return fmt::format("{:.1f}", number);
  std::string digits = fmt::format("{:.0f}", number);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string format_time(std::optional<double> seconds) {
  if (!seconds) return "";
  if (*seconds < 1e-3) return format_number(*seconds * 1e6) + " µs";
  return format_number(*seconds * 1e3) + " ms";
}

std::string format_value(const Row& row, const Measurement& measured) {
  return fmt::format("{}{}{}", measured.cut_short ? "more than " : "",
                     format_number(measured.value), row.unit.suffix);
}

void print_report(const std::vector<const Row*>& rows, const std::vector<Results>& systems) {
  fmt::print("\n## {}\n\n", systems.front().sharded ? "Cluster" : "Single");
  fmt::print(
      "| Row | System | Result | p50 | p99 | Server CPU/op | Client CPU/op | Ratio | Goal |\n"
      "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |\n");
  for (const Row* row : rows) {
    for (const Results& results : systems) print_line(*row, results, systems);
  }
  fmt::print("\n");
  for (const Results& results : systems) print_notes(results);
  std::fflush(stdout);
}

void print_scale_out(std::string_view load, const std::vector<const Row*>& rows,
                     const std::map<int, Results>& by_shards) {
  fmt::print("\n## {}: server CPU/op, {}\n\n| Shards |", by_shards.begin()->second.system, load);
  for (const Row* row : rows) fmt::print(" {} |", row->name);
  fmt::print("\n| ---: |");
  for (std::size_t i = 0; i < rows.size(); ++i) fmt::print(" ---: |");
  for (const auto& [shards, results] : by_shards) {
    fmt::print("\n| {} |", shards);
    for (const Row* row : rows) {
      const auto found = results.measured.find(row);
      fmt::print(" {} |",
                 found == results.measured.end() ? "" : format_time(found->second.server_cpu));
    }
  }
  fmt::print("\n");
  for (const auto& [shards, results] : by_shards) {
    if (!results.failures.empty()) print_notes(results);
  }
}

}  // namespace ostraca::test
