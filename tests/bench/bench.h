#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "tests/bench/row.h"
#include "tests/support/client.h"

namespace ostraca::test {

class Bench;
class Cluster;

inline constexpr char kBenchDatabase[] = "ostraca_bench";

// Scatters bits: the same input gives the same "random" number in every run.
std::uint64_t mix(std::uint64_t bits);

// Throws Error unless the servers' answer was right.
void verify(bool right, std::string_view what);

double seconds_since(std::chrono::steady_clock::time_point start);

struct Dataset {
  const char* collection;
  std::int64_t full_count;
  // Document number `id` out of `count`.
  Document (*make)(std::int64_t id, std::int64_t count);
  // Null for an ordinary collection.
  void (*create)(Bench& bench, const std::string& name) = nullptr;
  std::int64_t least_count = 100;  // At any scale.
};

// One client thread's connection and state.
struct Worker {
  std::int64_t random_below(std::int64_t limit) {
    return static_cast<std::int64_t>(mix(++seed) % static_cast<std::uint64_t>(limit));
  }

  Client client;
  Collection collection;
  std::uint64_t seed = 0;
  std::vector<float> latencies;
};

struct Load {
  std::string collection;
  int clients = 1;
  std::int64_t units_per_call = 1;  // What the rate and the CPU figures count.
};

struct Timed {
  Measurement measurement;  // Its value is units a second.
  std::int64_t units = 0;   // All that was done, the warm-up included.
  double longest = 0;       // Of any call, in seconds.
};

// In seconds.
struct Cost {
  double wall = 0;
  double server_cpu = 0;  // Zero for servers that are not owned.
};

// One running system, as the rows see it.
class Bench {
 public:
  struct Settings {
    double seconds = 3;          // Of each timed row.
    double scale = 1;            // Of every data set.
    std::optional<int> clients;  // For repeat(), in place of each row's own number.
  };
  // Servers that this program started, and so can watch.
  struct Owned {
    std::vector<int> pids;
    std::chrono::steady_clock::time_point launched;
    Cluster* cluster = nullptr;
  };

  Bench(const std::string& uri, Settings settings, std::optional<Owned> owned);

  Client& client() { return client_; }
  Collection collection(const std::string& name) {
    return client_.collection(kBenchDatabase, name);
  }
  bool sharded() const { return sharded_; }
  const std::string& uri() const { return uri_; }
  double seconds() const { return settings_.seconds; }
  // `full_count` at this run's scale, but no less than `least`.
  std::int64_t scaled(std::int64_t full_count, std::int64_t least) const;
  std::int64_t size_of(const Dataset& dataset) const {
    return scaled(dataset.full_count, dataset.least_count);
  }

  // An empty collection, sharded by `key` in a cluster.
  void create(const std::string& name, DocumentView key = Document{{"_id", "hashed"}},
              DocumentView options = {});
  void create_index(const std::string& collection, const std::string& name, DocumentView key);
  // Fills the data set's collection, unless an earlier row did, and returns its size.
  std::int64_t load(const Dataset& dataset, DocumentView key = Document{{"_id", "hashed"}});
  // Creates the collection `name`, with `count` of the data set's documents.
  void fill(const std::string& name, const Dataset& dataset, std::int64_t count,
            DocumentView key = Document{{"_id", "hashed"}});

  // Waits, within a bound, until the servers have done no background work for `quiet_seconds`.
  void settle(double quiet_seconds = 0.25, double longest_in_rows = 2) const;
  // Settles, warms up, then has each client call `operation` in a loop for the set time.
  Timed repeat(const Load& load, FunctionRef<void(Worker&)> operation);
  // The same, for as long as `disturbance` runs, which gets a client of its own.
  Timed repeat_during(const Load& load, FunctionRef<void(Client&)> disturbance,
                      FunctionRef<void(Worker&)> operation);
  // Settles, then times one call.
  Measurement once(const Load& load, FunctionRef<void(Worker&)> operation);
  // Times `count` numbered calls. Of n clients, each makes every nth call, in order.
  Cost share(const Load& load, std::int64_t count,
             FunctionRef<void(Worker&, std::int64_t)> operation);

  // These are empty for servers that are not owned.
  Cluster* cluster() const { return owned_ ? owned_->cluster : nullptr; }
  std::optional<double> first_write_seconds() const { return first_write_seconds_; }
  std::optional<double> server_cpu_seconds() const;
  std::optional<double> server_mebibytes() const;  // Proportional set size.

 private:
  std::vector<Worker> make_workers(const Load& load);
  Timed run(const Load& load, std::vector<Worker>& workers, double seconds,
            FunctionRef<void(Worker&)> operation) const;
  // `goes_on` is given the seconds so far.
  Timed run_while(const Load& load, std::vector<Worker>& workers, FunctionRef<bool(double)> goes_on,
                  FunctionRef<void(Worker&)> operation) const;

  std::string uri_;
  Settings settings_;
  std::optional<Owned> owned_;
  Pool pool_;
  Client client_;
  bool sharded_;
  std::optional<double> first_write_seconds_;
  std::set<std::string> loaded_;
  std::uint64_t workers_made_ = 0;
};

// Options for inserting: no checks in the driver, which shares the servers' cores, and no order,
// which a router could keep only by sending the documents almost one by one.
DocumentView insert_options();
DocumentView bulk_insert_options();

}  // namespace ostraca::test
