#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "tests/support/client.h"

namespace ostraca::test {

using Random = std::mt19937_64;
inline int below(Random& random, int limit) { return static_cast<int>(random() % limit); }

// Where a run's servers are. Clients reach all of them through every partition.
struct Addresses {
  struct Set {
    std::string name;
    std::vector<std::string> members;  // Every host that is ever a member, spares included.
  };

  std::string uri;                   // With the options that make a driver recover quickly.
  std::vector<std::string> routers;  // None on a lone replica set.
  std::vector<Set> shards;           // A lone replica set is the only one.
  Set config;

  bool sharded() const { return !routers.empty(); }
};

// What the clients of one fault run share: its progress and its verdict. Thread-safe.
class Run {
 public:
  explicit Run(Addresses addresses) : addresses_(std::move(addresses)) {}

  const Addresses& addresses() const { return addresses_; }

  // The faults are healed: actors finish what they have begun, and return.
  bool closing() const { return closing_; }
  void close() { closing_ = true; }
  // Sleeps for a few milliseconds, so that several runs fit on a small machine. Returns !closing().
  bool pace(Random& random) const;
  // Orders the starts and ends of all clients' operations: each call returns a higher number.
  std::int64_t tick() { return ++ticks_; }

  void count(const std::string& what, std::int64_t times = 1);
  std::int64_t count_of(const std::string& what);
  void violation(const std::string& what);
  // Counts an error that a fault explains; any other is a violation.
  void note_error(const std::string& activity, const Error& error);

  std::vector<std::string> violations();
  std::map<std::string, std::int64_t> counts();

 private:
  const Addresses addresses_;
  std::atomic<bool> closing_ = false;
  std::atomic<std::int64_t> ticks_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::int64_t> counts_;
  std::vector<std::string> violations_;
};

}  // namespace ostraca::test
