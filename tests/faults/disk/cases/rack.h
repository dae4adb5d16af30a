#pragma once

#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tests/faults/disk/simulated_disk.h"
#include "tests/support/server.h"

namespace ostraca::test {

// A server with a disk of its own. Its log and its memory are small, so that a few megabytes of
// writes take it through new segments, flushes and compactions.
class Machine {
 public:
  explicit Machine(const Flags& flags);

  bool is_primary() const { return says("isWritablePrimary"); }
  bool is_serving() const { return says("isWritablePrimary") || says("secondary"); }
  bool has_logged(std::string_view words);  // Since the server was last started.
  std::vector<std::string> files(std::string_view part) const;  // In the data folder, sorted.
  // Waits until it serves, or has exited; then returns the exit code.
  std::optional<int> await_start();
  int cut_power(std::uint64_t seed);  // Returns how many changes that undid.

  TemporaryFolder control_folder;
  SimulatedDisk disk;
  Server server;

 private:
  bool says(std::string_view hello_flag) const;
};

// A lone member, or a replica set. The constructor returns when all its members serve.
class Rack {
 public:
  Rack(int size, int seed);

  std::deque<Machine>& machines() { return machines_; }
  Machine& any() { return machines_[below(machines_.size())]; }
  Machine& primary();
  Machine& secondary();

  void start_all();  // Those that are not running; it waits until all serve.
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  std::uint64_t next_seed() { return random_(); }

 private:
  std::deque<Machine> machines_;
  std::mt19937_64 random_;
};

}  // namespace ostraca::test
