#include "server/net/task.h"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "proto/error.h"
#include "server/net/runtime.h"

namespace ostraca::net {
namespace {

constexpr Duration kTimeSlice = std::chrono::microseconds(500);
// cooperate() looks at the clock about this often, but never counts on many calls being quick.
constexpr Duration kLookInterval = std::chrono::microseconds(25);
constexpr int kMaxCallsBetweenLooks = 64;
constexpr std::size_t kMaxThreadNameBytes = 15;

class ThreadTask final : public Task {
 public:
  void park(Deadline deadline) override {
    const bool would_block_a_loop = Loop::current() != nullptr;
    INVARIANT(!would_block_a_loop);
    std::unique_lock lock(mutex_);
    const auto is_unparked = [this] { return unparked_; };
    if (deadline == kNever) {
      changed_.wait(lock, is_unparked);
    } else {
      changed_.wait_until(lock, deadline, is_unparked);
    }
    unparked_ = false;
  }

  void yield() override { std::this_thread::yield(); }

  void unpark() override {
    std::unique_lock lock(mutex_);
    unparked_ = true;
    lock.unlock();
    changed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool unparked_ = false;
};

[[gnu::noinline]] Task& thread_task() {
  thread_local ThreadTask task;
  return task;
}

[[noreturn]] void fail_interrupted(ErrorCode reason) {
  if (reason == ErrorCode::kMaxTimeMSExpired || reason == ErrorCode::kExceededTimeLimit ||
      reason == ErrorCode::kNetworkTimeout) {
    fail(reason, "operation exceeded time limit");
  }
  if (reason == ErrorCode::kInterrupted) fail(reason, "operation was interrupted");
  fail(reason, "operation was interrupted: {}", code_name(reason));
}

ErrorCode reason_to_stop(const Task& task) {
  const ErrorCode reason = task.interruption();
  if (reason != ErrorCode::kOk || task.limit == kNever) return reason;
  return Clock::now() >= task.limit ? task.limit_reason : ErrorCode::kOk;
}

[[gnu::noinline]] void look_at_clock(Task& task) {
  const Deadline now = Clock::now();
  Task::Slice& slice = task.slice;
  if (now >= task.limit) fail_interrupted(task.limit_reason);
  const bool quick = now - slice.last_look < kLookInterval;
  slice.calls_between_looks =
      std::clamp(quick ? slice.calls_between_looks * 2 : slice.calls_between_looks / 2, 1,
                 kMaxCallsBetweenLooks);
  slice.calls_until_look = slice.calls_between_looks;
  slice.last_look = now;
  // The slice starts here rather than at the resume, which then need not read the clock.
  if (slice.first_look == Deadline()) slice.first_look = now;
  if (&task == running_fiber && now - slice.first_look >= kTimeSlice) task.yield();
}

}  // namespace

constinit thread_local Task* running_fiber = nullptr;

Task& current_task() { return running_fiber != nullptr ? *running_fiber : thread_task(); }

void interrupt(Task& task, ErrorCode reason) {
  ErrorCode none = ErrorCode::kOk;
  task.interrupt_reason.compare_exchange_strong(none, reason);
  task.unpark();
}

void clear_interrupt(ErrorCode reason) {
  Task& task = current_task();
  for (std::atomic<ErrorCode>* slot : {&task.interrupt_reason, &task.stop_reason}) {
    ErrorCode expected = reason;
    if (slot->load() == reason) slot->compare_exchange_strong(expected, ErrorCode::kOk);
  }
}

bool is_interrupted() { return reason_to_stop(current_task()) != ErrorCode::kOk; }

void check_interrupt() {
  const ErrorCode reason = reason_to_stop(current_task());
  if (reason != ErrorCode::kOk) fail_interrupted(reason);
}

TimeLimit::TimeLimit(Deadline deadline, ErrorCode reason)
    : outer_deadline_(current_task().limit), outer_reason_(current_task().limit_reason) {
  if (deadline >= outer_deadline_) return;
  Task& task = current_task();
  task.limit = deadline;
  task.limit_reason = reason;
}

TimeLimit::~TimeLimit() {
  Task& task = current_task();
  task.limit = outer_deadline_;
  task.limit_reason = outer_reason_;
}

Deadline TimeLimit::current() { return current_task().limit; }

void sleep_for(Duration duration) {
  const Deadline now = Clock::now();
  current_task().park_until([] { return false; }, now + std::min(duration, kNever - now));
  check_interrupt();
}

void yield() { current_task().yield(); }

void cooperate() {
  Task& task = current_task();
  const ErrorCode reason = task.interruption();
  if (reason != ErrorCode::kOk) fail_interrupted(reason);
  if (task.slice.calls_until_look > 1) {
    --task.slice.calls_until_look;
    return;
  }
  look_at_clock(task);
}

void name_this_thread(const std::string& name) {
  pthread_setname_np(pthread_self(), name.substr(0, kMaxThreadNameBytes).c_str());
}

}  // namespace ostraca::net
