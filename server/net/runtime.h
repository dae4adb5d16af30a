#pragma once

#include <algorithm>
#include <atomic>
#include <string_view>

#include "server/net/task.h"

// What the files of server/net/ share. Nothing outside it includes this.
namespace ostraca::net {

class Reactor;

// Every wait is a loop around park(), which may return for no reason.
class Task {
 public:
  virtual ~Task() = default;

  // Only for the current task.
  virtual void park(Deadline deadline) = 0;
  virtual void yield() = 0;
  // Ends the current park(), or the next if the task has not yet reached it. Any thread.
  virtual void unpark() = 0;

  // False if the deadline, the time limit or an interruption came first. It never throws.
  template <class Predicate>
  bool park_until(Predicate done, Deadline deadline) {
    deadline = std::min(deadline, limit);
    while (!done()) {
      if (interruption() != ErrorCode::kOk) return false;
      if (deadline != kNever && Clock::now() >= deadline) return false;
      park(deadline);
    }
    return true;
  }

  ErrorCode interruption() const {
    const ErrorCode stop = stop_reason.load();
    return stop != ErrorCode::kOk ? stop : interrupt_reason.load();
  }

  // The owner's reason is kept apart from interrupt()'s, so that a task which clears the one
  // cannot lose the other.
  std::atomic<ErrorCode> stop_reason = ErrorCode::kOk;
  std::atomic<ErrorCode> interrupt_reason = ErrorCode::kOk;

  // The rest is touched only by the task's own thread.
  Deadline limit = kNever;
  ErrorCode limit_reason = ErrorCode::kOk;
  std::string_view tag;

  // What cooperate() knows of the time since the task was last resumed.
  struct Slice {
    int calls_until_look = 2;
    int calls_between_looks = 1;
    Deadline first_look;
    Deadline last_look;
  };
  Slice slice;
};

// The fiber that this thread is running, if any.
extern constinit thread_local Task* running_fiber;

// Wraps the bodies of fibers, without the allocation that a lambda around each would cost.
class Supervisor {
 public:
  // Must leave `body` empty.
  virtual void supervise(std::function<void()>& body) noexcept = 0;

 protected:
  ~Supervisor() = default;
};

// Makes a fiber of the current loop ready to run. Throws std::bad_alloc if there is no stack.
void start_fiber(Supervisor& supervisor, std::function<void()> body);

// Of the current loop.
const std::shared_ptr<Reactor>& current_reactor();

void name_this_thread(const std::string& name);

}  // namespace ostraca::net
