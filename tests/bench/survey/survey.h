#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/bench/bench.h"
#include "tests/support/deployment.h"

namespace ostraca::test {

struct Survey {
  std::vector<Programs> systems;
  std::optional<Cluster::Shape> shape;  // Empty for one member alone.
  std::string uri;                      // If given, it stands for both of those.
  std::string names;                    // Starts of the names of cases, with commas between.
  std::string keep;                     // A file of the peers' outcomes.
  std::string tools;                    // The folder of mongorestore.
  Bench::Settings settings;
};

// Prints a Markdown report. Returns whether every case ran, with one answer from all systems.
bool run_survey(const Survey& survey);

}  // namespace ostraca::test
