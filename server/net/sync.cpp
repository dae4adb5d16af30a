#include "server/net/sync.h"

#include "server/net/runtime.h"

namespace ostraca::net {

// Lives on its task's stack. The task takes the mutex before it leaves, so whoever holds that may
// use the waiter and its task.
struct Condition::Waiter {
  Task& task = current_task();
  Waiter* previous = nullptr;
  Waiter* next = nullptr;
  std::atomic<bool> notified = false;
};

bool Condition::wait(Lock& lock, Deadline deadline) {
  Waiter waiter;
  link(waiter);
  lock.unlock();
  waiter.task.park_until([&waiter] { return waiter.notified.load(); }, deadline);
  lock.lock();
  // A notification counts before an interruption, or that of notify_one() would be lost.
  if (waiter.notified) return true;
  unlink(waiter);
  check_interrupt();
  return false;
}

void Condition::wait_uninterruptibly(Lock& lock) {
  Waiter waiter;
  link(waiter);
  lock.unlock();
  while (!waiter.notified) waiter.task.park(kNever);
  lock.lock();
}

void Condition::notify_one() {
  if (first_ == nullptr) return;
  Waiter& waiter = *first_;
  unlink(waiter);
  waiter.notified.store(true, std::memory_order_release);
  waiter.task.unpark();
}

void Condition::notify_all() {
  while (first_ != nullptr) notify_one();
}

void Condition::link(Waiter& waiter) {
  waiter.previous = last_;
  (last_ != nullptr ? last_->next : first_) = &waiter;
  last_ = &waiter;
}

void Condition::unlink(Waiter& waiter) {
  (waiter.previous != nullptr ? waiter.previous->next : first_) = waiter.next;
  (waiter.next != nullptr ? waiter.next->previous : last_) = waiter.previous;
}

void Event::set() {
  const std::lock_guard lock(mutex_);
  set_ = true;
  changed_.notify_all();
}

bool Event::is_set() const {
  const std::lock_guard lock(mutex_);
  return set_;
}

bool Event::wait(Deadline deadline) {
  check_interrupt();
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, [this] { return set_; }, deadline);
}

bool Event::take(Deadline deadline) {
  // Or a task whose queue is never empty could not be stopped.
  check_interrupt();
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, [this] { return set_; }, deadline);
  return std::exchange(set_, false);
}

void Mutex::lock() {
  check_interrupt();
  std::unique_lock lock(mutex_);
  released_.wait_for(lock, [this] { return !held_; });
  held_ = true;
}

bool Mutex::try_lock() {
  const std::lock_guard lock(mutex_);
  return !std::exchange(held_, true);
}

void Mutex::unlock() {
  const std::lock_guard lock(mutex_);
  held_ = false;
  released_.notify_one();
}

}  // namespace ostraca::net
