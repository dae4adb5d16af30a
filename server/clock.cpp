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
constexpr std::int64_t kMicrosInSecond = 1'000'000;

std::atomic<std::int64_t> wall_offset_micros = 0;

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
  const std::uint64_t now = wall_time().seconds;
  if (time.seconds > now + kMaxSecondsAhead) {
    fail(ErrorCode::kClusterTimeFailsRateLimiter,
         "the cluster time {} is more than {} seconds ahead of this node's clock, {}", time.seconds,
         kMaxSecondsAhead, now);
  }
  advance(time);
}

ClusterTime ClusterClock::wall_time() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const std::int64_t micros = now.tv_sec * kMicrosInSecond + now.tv_nsec / 1000 +
                              wall_offset_micros.load(std::memory_order_relaxed);
  return {static_cast<std::uint32_t>(micros / kMicrosInSecond),
          static_cast<std::uint32_t>(micros % kMicrosInSecond) << kTickBits};
}

void ClusterClock::set_wall_offset(std::int64_t millis) { wall_offset_micros = millis * 1000; }

Date ClusterClock::to_date(ClusterTime time) {
  const std::int64_t millis = std::min<std::int64_t>((time.increment >> kTickBits) / 1000, 999);
  return {std::int64_t{time.seconds} * 1000 + millis};
}

}  // namespace ostraca
