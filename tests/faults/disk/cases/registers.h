#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "tests/faults/disk/cases/rack.h"

namespace ostraca::test {

// After this many, a member that has been away needs a checkpoint.
inline constexpr int kWritesBeyondTheLog = 900;

// Documents that background writers overwrite with ever higher versions, at whichever member takes
// writes. Each has some kilobytes that follow from its version, and do not compress.
class Registers {
 public:
  explicit Registers(Rack& rack);  // Starts the writers.

  void write(int count);  // Waits until this many more writes are acknowledged.
  int acknowledged() const { return acknowledged_; }
  void start();
  void stop();

  // What is wrong with the answer of a member, which may lag. Throws Error if it gives none.
  std::string find_wrong(const Machine& machine) const;
  // After stop(): the same, and any acknowledged write that it lacks.
  std::string find_wrong_or_lost(const Machine& machine) const;
  // Stops, and requires that every member comes to have the same, with nothing wrong or lost.
  void check();

 private:
  static constexpr int kWriters = 2;
  static constexpr int kCount = 600;

  struct Versions {
    std::atomic<int> acknowledged = 0;
    std::atomic<int> attempted = 0;
  };

  void run(const std::stop_token& stop, int writer);
  std::string judge(const Machine& machine, bool must_be_current) const;

  Rack& rack_;
  std::array<Versions, kCount> versions_;
  std::atomic<int> acknowledged_ = 0;
  std::vector<std::jthread> writers_;
};

}  // namespace ostraca::test
