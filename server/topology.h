#pragma once

#include <mutex>

#include "proto/scalars.h"
#include "server/net/sync.h"

namespace ostraca {

// hello's topologyVersion: rises whenever the reply would change, and wakes the hellos that are
// waiting for that. Thread-safe.
class Topology {
 public:
  const ObjectId& process_id() const { return process_id_; }

  std::int64_t counter() const {
    const std::lock_guard lock(mutex_);
    return counter_;
  }

  void announce_change() {
    const std::lock_guard lock(mutex_);
    ++counter_;
    changed_.notify_all();
  }

  void wait_for_change(std::int64_t known, net::Deadline deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, [&] { return counter_ != known; }, deadline);
  }

 private:
  const ObjectId process_id_ = ObjectId::generate();
  mutable std::mutex mutex_;
  net::Condition changed_;
  std::int64_t counter_ = 1;
};

}  // namespace ostraca
