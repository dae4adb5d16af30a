#pragma once

#include <atomic>

#include "proto/scalars.h"

namespace ostraca {

// A hybrid logical clock: never behind the wall clock or a time that it has seen. The increment
// holds microseconds, with spare low bits for ticks within one. Thread-safe.
class ClusterClock {
 public:
  // The highest time given out or seen: what $clusterTime reports.
  ClusterTime latest() const { return ClusterTime::from_bits(latest_.load()); }
  // A time above every earlier one.
  ClusterTime tick();
  // For a time from the log or from another node. There is no limit: a primary whose clock was
  // wrong has committed such times, and to refuse them would cut off its shard until they came
  // true.
  void advance(ClusterTime time);
  // For a time that a client may have chosen. Throws Error(ClusterTimeFailsRateLimiter) if it is
  // too far ahead.
  void observe(ClusterTime time);
  // For a client's $clusterTime, which is passed over if it is too far ahead: an honest client may
  // have it from such a primary.
  void observe_gossip(ClusterTime time);

  static ClusterTime wall_time();
  static Date to_date(ClusterTime time);

 private:
  std::atomic<std::uint64_t> latest_ = 0;
};

}  // namespace ostraca
