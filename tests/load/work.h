#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/load/gauges.h"

// What the cases and the soak make their loads from.
namespace ostraca::test {

inline constexpr const char* kDatabase = "load";
inline constexpr int kMemoryMebibytes = 256;

// Every server has that memory setting, and keeps little log.
Programs small_programs(int memory_mebibytes = kMemoryMebibytes);

// Up to 16 MiB of random bytes, which last. Thread-safe, as is the next.
Binary noise(int bytes);
int random_below(int bound);

// Inserts {_id, key: a random number, noise} for each _id from `first` up to `end`.
void insert_noise(Collection collection, int first, int end, int bytes_each);

// Writes one small document, and checks that it reads back.
void stand_by(Client& client, int round);

// Calls step(client, number) for each number below `count`, from several threads. Rethrows the
// first failure.
void share_out(const Pool& pool, int threads, int count, FunctionRef<void(Client&, int)> step);

// Repeats a step at a steady rate on a thread of its own, until it is destroyed. One that has
// fallen behind does not hurry.
class Pacer {
 public:
  using Step = std::function<void(Client& client, int round)>;
  struct Tally {
    std::vector<double> milliseconds;  // Of each step that succeeded.
    int failures = 0;
  };

  Pacer(const Pool& pool, std::string name, double per_second, Step step);

  Tally take_tally();  // Since the last call.

 private:
  void run(const std::stop_token& stop, Seconds interval);
  void take_step(int round);

  Client client_;
  std::string name_;
  Step step_;
  std::mutex mutex_;
  Tally tally_;
  std::jthread thread_;  // Last, so that it ends before the rest is destroyed.
};

}  // namespace ostraca::test
