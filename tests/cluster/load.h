#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <set>
#include <thread>

#include "tests/cluster/fixtures.h"

// Work that goes on in the background while a case breaks things.
namespace ostraca::test {

// For other threads, where Catch2's macros are not safe. What it throws is not an Error, so a
// Worker never takes it for a request that failed.
void expect_equal(std::int64_t found, std::int64_t expected, std::string_view what);

// Whether the case allows requests to fail, which leaves their outcome unknown.
enum class Failures { kForbidden, kAllowed };

// Repeats a step on a thread of its own, with a client of its own.
class Worker {
 public:
  // A round's number counts the failed rounds too.
  using Step = std::function<void(Client& client, int round)>;

  Worker(const Pool& pool, Failures failures, Step step);

  // Waits until this many more rounds have succeeded. Throws if the worker has given up.
  void await_progress(int rounds) const;
  // Stops after the current round, and throws what made the worker give up, if anything did.
  void finish();

  int succeeded() const { return succeeded_; }
  int failed() const { return failed_; }
  Seconds longest_gap() const { return longest_gap_; }  // Between successes. After finish().

 private:
  void run(const std::stop_token& stop);
  void rethrow() const;

  Client client_;
  Failures failures_;
  Step step_;
  std::atomic<int> succeeded_ = 0;
  std::atomic<int> failed_ = 0;
  Seconds longest_gap_{0};
  std::exception_ptr fatal_;
  std::atomic<bool> gave_up_ = false;
  std::jthread thread_;  // Last, so that it ends before the rest is destroyed.
};

// Retryable inserts and increments, on negative and positive ids in turn, with a record of what
// was acknowledged. Its documents have `kind` "inserted" or "counter", and ids far from zero.
class WriteLoad {
 public:
  // Returns once every writer is under way.
  WriteLoad(const std::string& uri, std::string database, Failures failures);

  void await_progress() const;
  int acknowledged_inserts() const { return acknowledged_inserts_; }

  // Stops, and checks that each acknowledged write was applied once, and each other at most once.
  void finish_and_check();
  // After that: prints the longest time that any writer waited, and checks it.
  void check_longest_gap(std::string_view event, Seconds limit) const;

 private:
  struct Ledger {
    std::set<std::int64_t> attempted_ids;
    std::set<std::int64_t> acknowledged_ids;
    std::int64_t attempted_increments = 0;
    std::int64_t acknowledged_increments = 0;
  };

  void write(Client& client, int writer, int round);
  void check_inserts(Collection& collection) const;
  void check_counters(Collection& collection) const;

  Pool pool_;
  std::string database_;
  std::vector<Ledger> ledgers_;  // One for each writer.
  std::atomic<int> acknowledged_inserts_ = 0;
  std::deque<Worker> writers_;
};

}  // namespace ostraca::test
