#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <vector>

#include "proto/document.h"

namespace ostraca::shard {

// A sample of the shard keys that requests touch in one collection, by which the balancer finds hot
// ranges. Its size is bounded. Thread-safe.
class KeySampler {
 public:
  struct Window {
    std::int64_t per_second = 0;   // Of all touches, sampled or not.
    std::vector<Document> bounds;  // Oldest first, and evenly spread over the touches.
  };

  // Counts a touch, and says whether it is one of the few to add().
  static bool is_due() { return --countdown == 0 && rewind(); }
  // `version` is that of the placement. A window never spans two.
  void add(ClusterTime version, Document bound);
  // Ends the window and starts the next. Empty while it is too short to tell anything.
  Window take(ClusterTime version);

 private:
  static bool rewind();
  void restart(ClusterTime version);

  static inline thread_local std::uint32_t countdown = 1;

  std::mutex mutex_;
  ClusterTime version_;
  std::chrono::steady_clock::time_point began_;
  std::int64_t added_ = 0;
  std::int64_t stride_ = 1;  // One in this many is kept.
  std::vector<Document> bounds_;
};

}  // namespace ostraca::shard
