#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "tests/bench/bench.h"
#include "tests/bench/report.h"
#include "tests/support/deployment.h"

namespace ostraca::test {

inline constexpr Cluster::Shape kClusterShape{.shards = 2, .members = 3, .config_members = 3};

// Servers that are started for one run: a cluster of that shape, or else one member alone.
struct System {
  System(const Programs& programs, std::optional<Cluster::Shape> shape, Bench::Settings settings);

  std::chrono::steady_clock::time_point launched = std::chrono::steady_clock::now();
  std::unique_ptr<Deployment> deployment;
  Bench bench;
};

// Results that say whose the servers are, and hold no measurement yet.
Results identify(Bench& bench);

}  // namespace ostraca::test
