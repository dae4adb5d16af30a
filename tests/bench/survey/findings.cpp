#include "tests/bench/survey/findings.h"

#include <algorithm>
#include <cmath>

#include "tests/bench/report.h"

namespace ostraca::test {
namespace {

constexpr std::size_t kWorstListed = 10;

struct Line {
  std::optional<double> ratio(double Cost::* measure) const {
    if (!ours || !best_peer || (*ours).*measure == 0) return std::nullopt;
    return (*best_peer).*measure / (*ours).*measure;
  }

  std::string_view name;
  std::int64_t rows = 0;
  std::optional<Cost> ours;
  std::optional<Cost> best_peer;
};

// Adds to `faults` what went wrong in the case.
Line compare_systems(const std::string& name, const std::vector<Findings>& systems,
                     std::vector<std::string>& faults) {
  Line line{.name = name};
  const Outcome* first = nullptr;
  for (const Findings& one : systems) {
    if (one.failures.contains(name)) {
      faults.push_back(fmt::format("{} failed {}: {}", one.system, name, one.failures.at(name)));
    }
    if (!one.outcomes.contains(name)) continue;
    const Outcome& outcome = one.outcomes.at(name);
    if (first == nullptr) first = &outcome;
    if (outcome.rows != first->rows || outcome.digest != first->digest) {
      faults.push_back(fmt::format("{} gave another answer in {}: {} rows against {}", one.system,
                                   name, outcome.rows, first->rows));
    }
    line.rows = outcome.rows;
    std::optional<Cost>& cost = one.is_ostraca ? line.ours : line.best_peer;
    cost = least_of(cost.value_or(outcome.cost), outcome.cost);
  }
  return line;
}

std::string format_cells(const Line& line, double Cost::* measure) {
  const auto time = [measure](const std::optional<Cost>& cost) {
    return cost ? format_time((*cost).*measure) : "";
  };
  const std::optional<double> ratio = line.ratio(measure);
  return fmt::format("{} | {} | {}", time(line.best_peer), time(line.ours),
                     ratio ? format_number(*ratio) + "x" : "");
}

void print_summary(std::string_view title, const std::vector<Line>& lines, double Cost::* measure) {
  std::multimap<double, std::string_view> ratios;
  double logarithms = 0;
  std::size_t losses = 0;
  for (const Line& line : lines) {
    const std::optional<double> ratio = line.ratio(measure);
    if (!ratio) continue;
    ratios.emplace(*ratio, line.name);
    logarithms += std::log(*ratio);
    if (*ratio < 1) ++losses;
  }
  if (ratios.empty()) return;
  fmt::print("- {}: geometric mean {}x over {} cases, {} under 1x. The worst:", title,
             format_number(std::exp(logarithms / static_cast<double>(ratios.size()))),
             ratios.size(), losses);
  std::size_t listed = 0;
  for (auto at = ratios.begin(); at != ratios.end() && listed < kWorstListed; ++at) {
    fmt::print("{} {} {}x", listed++ == 0 ? "" : ",", at->second, format_number(at->first));
  }
  fmt::print(".\n");
}

}  // namespace

bool print_findings(const std::vector<Case>& cases, const std::vector<Findings>& systems) {
  std::vector<Line> lines;
  std::vector<std::string> faults;
  for (const Case& one : cases) lines.push_back(compare_systems(one.name, systems, faults));
  std::ranges::sort(lines, {}, [](const Line& line) {
    return std::pair(line.ratio(&Cost::server_cpu), line.name);
  });
  fmt::print(
      "| Case | Rows | Peer's time | Ostraca's | Ratio | Peer's server CPU | Ostraca's | Ratio |\n"
      "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |\n");
  for (const Line& line : lines) {
    fmt::print("| {} | {} | {} | {} |\n", line.name, line.rows, format_cells(line, &Cost::wall),
               format_cells(line, &Cost::server_cpu));
  }
  fmt::print("\n");
  for (const Findings& one : systems) {
    if (!one.is_ostraca) fmt::print("- Peer: {}.\n", one.system);
  }
  print_summary("Time", lines, &Cost::wall);
  print_summary("Server CPU", lines, &Cost::server_cpu);
  for (const std::string& fault : faults) fmt::print("- **{}**\n", fault);
  std::fflush(stdout);
  return faults.empty();
}

}  // namespace ostraca::test
