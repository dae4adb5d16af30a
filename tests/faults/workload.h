#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tests/faults/run.h"

namespace ostraca::test {

// A collection of a workload's, for the run to shard, split, move, reshard and index meanwhile.
struct Subject {
  std::string collection;
  // Integer fields that every document has and no write changes. Each may become the shard key,
  // ranged or hashed, and the first is at the start. With none, the collection is moved whole.
  std::vector<std::string> keys;
  int key_limit = 0;                 // Their values lie from 0 to below this.
  std::vector<std::string> indexed;  // Fields on which indexes come and go.
};

// Clients that record what they did and saw, and the judge of that record. A workload has the
// database of its name to itself, and works on a replica set as on a cluster.
class Workload {
 public:
  // Runs on its own thread until the run is closing. An Error that escapes is a violation.
  using Actor = std::function<void(Client& client, Random& random)>;

  virtual ~Workload() = default;

  virtual std::vector<Subject> subjects() const = 0;
  // Before any fault, and before the run shards the subjects.
  virtual void set_up(Client& client) = 0;
  virtual std::vector<Actor> actors() = 0;
  // Once every fault is healed and every actor of every workload has returned.
  virtual void check(Client& client) = 0;
};

struct WorkloadKind {
  const char* name;
  std::unique_ptr<Workload> (*make)(Run& run, Random& random);
};

std::span<const WorkloadKind> workload_kinds();

// Once the run is quiet: the members of each set hold the same data, each index agrees with its
// collection, and the config servers agree with the shards on what exists and who owns it.
void check_agreement(Run& run, Client& client);

}  // namespace ostraca::test
