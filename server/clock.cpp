#include "server/clock.h"

#include <algorithm>
#include <ctime>

#include "proto/error.h"

namespace ostraca {
namespace {

// Leaves 2,048 ticks in a microsecond, and the increment below 2^31, where drivers that read it as
// signed still order it correctly.
constexpr int kTickBits = 11;
constexpr std::uint32_t kMaxIncrement = 0x7FFF'FFFF;
// Whatever time a node accepts, the whole cluster is stuck with until the wall clock catches up.
constexpr std::uint64_t kMaxSecondsAhead = 3600;

bool is_too_far_ahead(ClusterTime time) {
  return time.seconds > ClusterClock::wall_time().seconds + kMaxSecondsAhead;
}

std::uint64_t successor(std::uint64_t bits) {
  const ClusterTime time = ClusterTime::from_bits(bits);
  return time.increment < kMaxIncrement ? bits + 1 : ClusterTime{time.seconds + 1, 0}.bits();
}

}  // namespace

ClusterTime ClusterClock::tick() {
  const std::uint64_t wall = wall_time().bits();
  std::uint64_t seen = latest_.load();
  std::uint64_t next = 0;
  do {
    next = std::max(wall, successor(seen));
  } while (!latest_.compare_exchange_weak(seen, next));
  return ClusterTime::from_bits(next);
}

void ClusterClock::advance(ClusterTime time) {
  std::uint64_t seen = latest_.load();
  while (seen < time.bits()) {
    if (latest_.compare_exchange_weak(seen, time.bits())) return;
  }
}

void ClusterClock::observe(ClusterTime time) {
  if (time.bits() <= latest_.load()) return;
  if (is_too_far_ahead(time)) {
    fail(ErrorCode::kClusterTimeFailsRateLimiter,
         "the cluster time {} is more than {} seconds ahead of this node's clock, {}", time.seconds,
         kMaxSecondsAhead, wall_time().seconds);
  }
  advance(time);
}

void ClusterClock::observe_gossip(ClusterTime time) {
  if (time > latest() && !is_too_far_ahead(time)) advance(time);
}

ClusterTime ClusterClock::wall_time() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {static_cast<std::uint32_t>(now.tv_sec), static_cast<std::uint32_t>(now.tv_nsec / 1000)
                                                      << kTickBits};
}

Date ClusterClock::to_date(ClusterTime time) {
  const std::int64_t millis = std::min<std::int64_t>((time.increment >> kTickBits) / 1000, 999);
  return {std::int64_t{time.seconds} * 1000 + millis};
}

}  // namespace ostraca
