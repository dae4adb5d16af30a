#include "shard/storage/cache_governor.h"

#include <rocksdb/cache.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "server/process/resources.h"

namespace ostraca::shard {
namespace {

// It looks often while memory moves, and seldom otherwise, so that an idle node stays idle.
constexpr std::chrono::milliseconds kShortestPause{20};
constexpr std::chrono::milliseconds kLongestPause{1000};
constexpr std::size_t kStepBytes = std::size_t{1} << 20;
// Each of these is a denominator.
constexpr std::size_t kSpareShareOfSetting = 6;  // For what is taken between two looks.
constexpr std::size_t kLeastShareOfCache = 6;    // Enough for the filters of a few files.

void govern(const std::stop_token& stop, rocksdb::Cache& cache, CacheGovernor::Sizes sizes) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  for (auto pause = kShortestPause; !stop.stop_requested();) {
    const std::size_t before = std::exchange(sizes.resident, resident_bytes());
    const bool moved =
        std::max(before, sizes.resident) - std::min(before, sizes.resident) >= kStepBytes;
    sizes.cached = cache.GetUsage();
    const std::size_t capacity = CacheGovernor::choose_capacity(sizes);
    if (capacity != cache.GetCapacity()) cache.SetCapacity(capacity);
    // Or the next look would count what was just evicted, or what large requests have freed.
    if (cache.GetUsage() + kStepBytes < sizes.cached || (moved && capacity < sizes.full_cache / 2))
      return_freed_memory();
    pause = moved ? kShortestPause : std::min(2 * pause, kLongestPause);
    stopped.wait_for(lock, stop, pause, [] { return false; });
  }
}

}  // namespace

CacheGovernor::CacheGovernor(std::shared_ptr<rocksdb::Cache> cache, std::size_t memory_bytes)
    : thread_([cache = std::move(cache), memory_bytes](const std::stop_token& stop) {
        govern(stop, *cache, {.setting = memory_bytes, .full_cache = cache->GetCapacity()});
      }) {}

std::size_t CacheGovernor::choose_capacity(const Sizes& sizes) {
  const std::size_t aim = sizes.setting - sizes.setting / kSpareShareOfSetting;
  const std::size_t others = sizes.resident - std::min(sizes.resident, sizes.cached);
  return std::clamp(aim - std::min(aim, others), sizes.full_cache / kLeastShareOfCache,
                    sizes.full_cache);
}

}  // namespace ostraca::shard
