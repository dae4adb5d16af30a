#pragma once

#include <map>
#include <string>
#include <vector>

namespace ostraca::test {

// What the seed does not choose. An empty field leaves that to the seed.
struct Settings {
  int seconds = 8;
  std::string shape;  // "set" or "cluster"
  std::vector<std::string> workloads;
  std::vector<std::string> faults;  // Or just "none".
  std::string shard_program = "ostraca-shard";
  std::string keep;  // Where a failed run leaves its schedule and logs.
};

struct Verdict {
  std::string plan;
  std::vector<std::string> violations;  // What the checkers found.
  std::string mishap;                   // Why the run could not be finished: a crash, or a hang.
  std::map<std::string, std::int64_t> counts;

  bool passed() const { return violations.empty() && mishap.empty(); }
};

// Starts servers, runs workloads under faults, heals, checks and stops. The seed fixes the shape,
// the workloads, the faults and each client's choices, but not how they interleave.
Verdict run_trial(const Settings& settings, std::uint64_t seed);

}  // namespace ostraca::test
