#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "proto/error_code.h"
#include "proto/function_ref.h"

// Code runs as plain sequential tasks. A task is a fiber pinned to an event loop, or an ordinary
// thread. Everything here and in sync.h works for both: it suspends a fiber and blocks a thread.
// Never suspend while holding a std::mutex. Suspending in a catch block or a destructor is safe.
namespace ostraca::net {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Duration = Clock::duration;
inline constexpr Deadline kNever = Deadline::max();

class Task;

// A thread that runs fibers. Whatever runs on it must have ended before it is destroyed.
class Loop {
 public:
  explicit Loop(std::string name);
  ~Loop();

  static Loop* current();  // Null on other threads.

  // Runs `action` on the loop, outside any fiber, so it must not suspend or throw. Any thread.
  void post(std::function<void()> action);
  // The same, once all that is ready in this turn has run: the place to flush a batch.
  // Only from the loop's own thread.
  void at_end_of_turn(std::function<void()> action);

  struct Impl;
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// Owns background tasks. Thread-safe.
class TaskGroup {
 public:
  TaskGroup();
  ~TaskGroup();  // Calls stop().

  // Runs `body` in a fiber on `loop`. An Error that escapes is logged, unless the group is
  // stopping. Returns false, and runs nothing, once stop() has been called.
  bool spawn(Loop& loop, std::function<void()> body);
  // The same on a thread of its own, for work that keeps blocking in system calls.
  bool spawn_thread(std::string name, std::function<void()> body);

  // Interrupts the tasks and waits for them. Not from one of them.
  void stop(ErrorCode reason = ErrorCode::kInterruptedAtShutdown);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Interruption. Once a task is interrupted or past its time limit, check_interrupt() and every
// wait (sleep, Condition, Event, sockets) throw Error with the reason, again and again.
Task& current_task();
// Any thread; the caller must know that the task is still running.
void interrupt(Task& task, ErrorCode reason);
void clear_interrupt(ErrorCode reason);  // Of the current task, if it has that reason.
bool is_interrupted();
void check_interrupt();

// Limits the current task's time until destroyed. Limits nest, and the earliest holds.
class TimeLimit {
 public:
  explicit TimeLimit(Deadline deadline, ErrorCode reason = ErrorCode::kMaxTimeMSExpired);
  ~TimeLimit();
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;

  static Deadline current();

 private:
  Deadline outer_deadline_;
  ErrorCode outer_reason_;
};

void sleep_for(Duration duration);
void yield();
// For long loops, every few microseconds of work or more: checks for interruption, and yields if
// this fiber has had its share of the loop.
void cooperate();

// Runs `work` on a worker thread, so that the loop goes on; from a thread, runs it in place.
// Interruption is passed on, and what `work` throws is rethrown.
void run_blocking(FunctionRef<void()> work);

// Runs work(0) to work(count - 1) as fibers on this fiber's loop, waits for all, and rethrows the
// first failure. Interruption and the time limit are passed on.
void run_concurrently(std::size_t count, FunctionRef<void(std::size_t)> work);

}  // namespace ostraca::net
