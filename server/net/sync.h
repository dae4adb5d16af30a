#pragma once

#include <mutex>

#include "server/net/task.h"

// Waiting between tasks, on any mix of loops and threads.
namespace ostraca::net {

// A condition variable. Call every member, notify included, with the same std::mutex held.
class Condition {
 public:
  using Lock = std::unique_lock<std::mutex>;

  // Returns false at the deadline. Throws if the task is interrupted. The lock is held again in
  // every case.
  bool wait(Lock& lock, Deadline deadline = kNever);
  // For clean-up that must finish.
  void wait_uninterruptibly(Lock& lock);

  // Returns whether `ready` became true before the deadline.
  template <class Predicate>
  bool wait_for(Lock& lock, Predicate ready, Deadline deadline = kNever) {
    while (!ready()) {
      if (!wait(lock, deadline)) return ready();
    }
    return true;
  }

  void notify_one();  // The longest waiting.
  void notify_all();
  bool has_waiters() const { return first_ != nullptr; }

 private:
  struct Waiter;
  void link(Waiter& waiter);
  void unlink(Waiter& waiter);

  Waiter* first_ = nullptr;
  Waiter* last_ = nullptr;
};

// A flag to wait for.
class Event {
 public:
  void set();
  bool is_set() const;
  bool wait(Deadline deadline = kNever);  // False at the deadline.
  // Waits, then clears the flag: the wake-up of a task that serves a queue.
  bool take(Deadline deadline = kNever);

 private:
  mutable std::mutex mutex_;
  Condition changed_;
  bool set_ = false;
};

// A mutex that may be held while suspended. lock() throws if the task is interrupted.
class Mutex {
 public:
  void lock();
  bool try_lock();
  void unlock();

 private:
  std::mutex mutex_;
  Condition released_;
  bool held_ = false;
};

}  // namespace ostraca::net
