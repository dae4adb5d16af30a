#include "server/cluster/shared_fetch.h"

namespace ostraca::cluster {

void SharedFetch::run(const std::string& name, FunctionRef<void()> fetch) {
  std::unique_lock lock(mutex_);
  Progress& progress = by_name_[name];
  const std::uint64_t needed = progress.last_begun + 1;
  ++progress.users;
  std::optional<Error> error;
  try {
    while (progress.last_finished < needed) {
      if (progress.running) {
        progress.changed.wait(lock);
      } else {
        lead(progress, lock, fetch);
      }
    }
    error = progress.error;
  } catch (const Error& interruption) {
    error = interruption;
  }
  if (--progress.users == 0) by_name_.erase(name);
  if (error) throw Error(*error);
}

void SharedFetch::lead(Progress& progress, net::Condition::Lock& lock, FunctionRef<void()> fetch) {
  progress.running = true;
  ++progress.last_begun;
  std::optional<Error> error;
  lock.unlock();
  try {
    fetch();
  } catch (const Error& failure) {
    error = failure;
  }
  lock.lock();
  progress.running = false;
  progress.changed.notify_all();
  // This task's own time limit is no answer for the others: one of them takes over.
  if (error) net::check_interrupt();
  progress.last_finished = progress.last_begun;
  progress.error = std::move(error);
}

}  // namespace ostraca::cluster
