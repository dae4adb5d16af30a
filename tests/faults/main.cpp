// Seeded runs of real servers under faults; see tests/faults/README.md.
#include <fmt/core.h>

#include <boost/algorithm/string.hpp>
#include <boost/program_options.hpp>
#include <iostream>

#include "tests/faults/nemesis.h"
#include "tests/faults/trial.h"
#include "tests/faults/workload.h"

namespace ostraca::test {
namespace {

namespace po = boost::program_options;

constexpr std::size_t kMaxPrintedViolations = 8;

struct Options {
  Settings settings;
  std::uint64_t seed = 1;
  std::uint64_t runs = 1;
  bool verbose = false;
  std::string expected;
};

po::typed_value<std::string>* comma_list(std::vector<std::string>& names) {
  return po::value<std::string>()->notifier(
      [&names](const std::string& list) { boost::split(names, list, boost::is_any_of(",")); });
}

po::options_description describe(Options& options) {
  Settings& settings = options.settings;
  po::options_description described("usage: fault-runs [OPTION...]");
  auto add = described.add_options();
  add("help", "Show this");
  add("seed", po::value(&options.seed), "Of the first run (1)");
  add("runs", po::value(&options.runs), "How many, with consecutive seeds (1)");
  add("seconds", po::value(&settings.seconds), "Of faults in each run (8)");
  add("shape", po::value(&settings.shape)->notifier([](const std::string& shape) {
    if (shape != "set" && shape != "cluster") throw po::invalid_option_value(shape);
  }),
      "set or cluster");
  add("workloads", comma_list(settings.workloads), "A,B: instead of the seed's choice");
  add("faults", comma_list(settings.faults), "A,B or none: the same");
  add("keep", po::value(&settings.keep), "A folder for the schedules and logs of failed runs");
  add("verbose", po::bool_switch(&options.verbose), "Show each run's counts");
  add("shard-program", po::value(&settings.shard_program), "A broken build, beside this program");
  add("expect", po::value(&options.expected),
      "Succeed at the first violation that has this text, and fail without one");
  return described;
}

void print_help(const po::options_description& described) {
  std::cout << described << "workloads:";
  for (const WorkloadKind& kind : workload_kinds()) std::cout << ' ' << kind.name;
  std::cout << "\nfaults:";
  for (const Fault& fault : all_faults()) std::cout << ' ' << fault.name;
  std::cout << '\n';
}

void print_counts(const std::map<std::string, std::int64_t>& counts) {
  for (const auto& [what, times] : counts) fmt::print("{:9} {}\n", times, what);
}

void print(std::uint64_t seed, const Verdict& verdict) {
  fmt::print("seed {}: {} ({})\n", seed, verdict.passed() ? "passed" : "FAILED", verdict.plan);
  if (!verdict.mishap.empty()) fmt::print("  unfinished: {}\n", verdict.mishap);
  const std::size_t shown = std::min(verdict.violations.size(), kMaxPrintedViolations);
  for (const std::string& violation : std::span(verdict.violations).first(shown)) {
    fmt::print("  violation: {}\n", violation);
  }
  std::fflush(stdout);
}

bool run_all(const Options& options) {
  std::map<std::string, std::int64_t> totals;
  std::uint64_t passed = 0;
  for (std::uint64_t seed = options.seed; seed < options.seed + options.runs; ++seed) {
    const Verdict verdict = run_trial(options.settings, seed);
    if (options.verbose) print_counts(verdict.counts);
    print(seed, verdict);
    const auto is_expected = [&](const std::string& violation) {
      return !options.expected.empty() && boost::contains(violation, options.expected);
    };
    if (std::ranges::any_of(verdict.violations, is_expected)) return true;
    for (const auto& [what, times] : verdict.counts) totals[what] += times;
    if (verdict.passed()) ++passed;
  }
  if (options.runs > 1) print_counts(totals);
  fmt::print("{} of {} runs passed\n", passed, options.runs);
  return options.expected.empty() && passed == options.runs;
}

int run(int argc, char** argv) {
  Options options;
  const po::options_description described = describe(options);
  po::variables_map given;
  po::store(po::parse_command_line(argc, argv, described), given);
  po::notify(given);
  if (!given.contains("help")) return run_all(options) ? 0 : 1;
  print_help(described);
  return 0;
}

}  // namespace
}  // namespace ostraca::test

int main(int argc, char** argv) {
  try {
    return ostraca::test::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fault-runs: %s\n", error.what());
    return 1;
  }
}
