#pragma once

#include <initializer_list>
#include <mutex>
#include <string>

#include "tests/faults/checkers/history.h"
#include "tests/faults/workload.h"

// How actors run operations, so that a checker can tell what came of each.
namespace ostraca::test {

// A history that several actors add to.
template <class History>
class Shared {
 public:
  void change(FunctionRef<void(History&)> edit) {
    const std::lock_guard lock(mutex_);
    edit(history_);
  }
  template <class Entry>
  void add(Entry entry) {
    change([&entry](History& history) { history.push_back(std::move(entry)); });
  }
  // Once the actors have returned.
  const History& get() const { return history_; }

 private:
  std::mutex mutex_;
  History history_;
};

// Runs a plain operation. An error leaves its outcome unknown, since the driver or a router may
// have sent it before, unless it is one of the `refusals` that this operation should expect.
Attempt attempt(Run& run, const std::string& activity, FunctionRef<void()> operation,
                std::initializer_list<ErrorCode> refusals = {});

// Runs `body` in a transaction, with the options that put a call in it, and commits unless it gives
// false. Asks, through whichever server answers, until the outcome is known.
Attempt transact(Run& run, Client& client, const std::string& activity,
                 FunctionRef<bool(DocumentView options)> body);

// Repeats until it gives true: for what must succeed once the faults are healed.
void insist(const std::string& what, FunctionRef<bool()> succeeds);

// Repeats `step` at the run's pace, or that many times slower.
Workload::Actor paced(Run& run, Workload::Actor step, int slowdown = 1);

// Talks to one server alone, and gives up on it after a second or two.
Client connect_to(const std::string& host);

// The document that a findAndModify gives. Throws NoMatchingDocument if there is none.
Document modify(Collection collection, DocumentView filter, DocumentView fields);
// Throws NoMatchingDocument unless that count in a write's result is as expected.
void require_count(DocumentView result, const char* field, std::int64_t expected = 1);

Document read_concern(const char* level);
inline bool one_in(Random& random, int times) { return below(random, times) == 0; }

void report(Run& run, const std::string& subject, const Anomalies& anomalies);

}  // namespace ostraca::test
