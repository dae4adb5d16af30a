#pragma once

#include <string>
#include <vector>

#include "tests/faults/workload.h"

namespace ostraca::test {

struct Target {
  std::string name() const { return database + "." + subject.collection; }

  std::string database;
  Subject subject;
};

// Shards the targets and spreads their chunks, before any fault.
void spread(const Target& target, Client& router, const Addresses& addresses);

// What an administrator does meanwhile. Each runs until the run is closing. Faults may make any
// step fail; the workloads' checks say whether one did harm.
void keep_moving(std::span<const Target> targets, Run& run, Client& router, Random& random);
void keep_indexing(std::span<const Target> targets, Run& run, Client& client, Random& random);
// Writes enough that logs are cut, and that absent members need a checkpoint.
void keep_ballasting(Run& run, Client& client, Random& random);

// Collections that are created, sharded, indexed, renamed and dropped, and must end as
// acknowledged.
std::unique_ptr<Workload> make_definitions(Run& run, Random& random);

}  // namespace ostraca::test
