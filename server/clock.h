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
  // For a time from the log.
  void advance(ClusterTime time);
  // For a time from a message. Throws Error(ClusterTimeFailsRateLimiter) if it is too far ahead.
  void observe(ClusterTime time);

  static ClusterTime wall_time();
  // For tests: shifts the wall clock that every ClusterClock of this process reads.
  static void set_wall_offset(std::int64_t millis);
  static Date to_date(ClusterTime time);

 private:
  std::atomic<std::uint64_t> latest_ = 0;
};

}  // namespace ostraca
