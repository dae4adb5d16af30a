#include "shard/storage/gap_cache.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace ostraca::shard {
namespace {

constexpr std::size_t kSlots = 8192;
constexpr std::size_t kMaxGaps = 16'384;
constexpr std::size_t kMaxRecentPuts = 4096;
constexpr std::size_t kMaxKeyBytes = 256;
// Watching a table slows its puts a little, so that takes a longer run than a gap does.
constexpr std::uint64_t kErasedForWatching = 64;
constexpr std::uint64_t kErasedForGap = 4;
// A table whose gaps nobody has met in one such period is no longer watched.
constexpr std::uint32_t kReviewSeconds = 300;

std::size_t slot_of(std::string_view key) {
  return key.size() < kTablePrefixSize ? 0 : static_cast<std::size_t>(table_of(key)) % kSlots;
}

// A table ends at the next one's prefix.
std::size_t slot_below(std::string_view key) {
  return (slot_of(key) + (key.size() == kTablePrefixSize ? kSlots - 1 : 0)) % kSlots;
}

struct Gap {
  std::string end;
  ClusterTime valid_from;
};

struct Put {
  std::string key;
  ClusterTime time;  // A read that has this time has seen it.
};

}  // namespace

struct GapCache::Impl {
  using Gaps = std::map<std::string, Gap, std::less<>>;

  bool is_watched(std::string_view key) const {
    return watched[slot_of(key)].load(std::memory_order_relaxed);
  }

  // The rest need the mutex.
  Gaps::iterator find(std::string_view key) {
    auto gap = gaps.upper_bound(key);
    return gap != gaps.begin() && key < (--gap)->second.end ? gap : gaps.end();
  }

  // The one that holds the keys just below this.
  Gaps::iterator find_below(std::string_view key) {
    auto gap = gaps.lower_bound(key);
    return gap != gaps.begin() && key <= (--gap)->second.end ? gap : gaps.end();
  }

  void forget_unused() {
    for (std::size_t slot = 0; slot < kSlots; ++slot) {
      if (!used[slot]) watched[slot].store(false, std::memory_order_relaxed);
    }
    used.reset();
    std::erase_if(gaps, [this](const auto& gap) { return !is_watched(gap.first); });
  }

  void add(std::string start, Gap gap) {
    if (start >= gap.end) return;
    if (gaps.size() == kMaxGaps) gaps.clear();
    gaps.insert_or_assign(std::move(start), std::move(gap));
  }

  // Takes [start, end) out of the gaps, which then never overlap.
  void cut(std::string_view start, std::string end) {
    Gap beyond;
    if (const auto last = find(end); last != gaps.end()) beyond = last->second;
    if (const auto first = find(start); first != gaps.end()) first->second.end = start;
    gaps.erase(gaps.lower_bound(start), gaps.lower_bound(end));
    add(std::move(end), std::move(beyond));
  }

  // By the table id's low bits. Only the store's writer sets them, between its batches.
  std::array<std::atomic<bool>, kSlots> watched{};
  std::atomic<bool> has_wishes = false;
  ClusterTime settled;  // The writer's, as is the next.
  std::uint32_t review_second = 0;

  std::mutex mutex;
  Gaps gaps;
  std::bitset<kSlots> used;         // Since the last review.
  std::vector<std::size_t> wishes;  // Slots to watch.
  // The puts in watched tables that a read at `horizon` or later may have missed, by time.
  std::deque<Put> recent;
  ClusterTime horizon;
};

GapCache::GapCache() : impl_(std::make_unique<Impl>()) {}
GapCache::~GapCache() = default;

bool GapCache::skip(std::string& key, ClusterTime time, Direction direction) const {
  const bool ascending = direction == Direction::kAscending;
  const std::size_t slot = ascending ? slot_of(key) : slot_below(key);
  if (!impl_->watched[slot].load(std::memory_order_relaxed)) return false;
  const std::lock_guard lock(impl_->mutex);
  const auto gap = ascending ? impl_->find(key) : impl_->find_below(key);
  if (gap == impl_->gaps.end() || gap->second.valid_from > time) return false;
  impl_->used.set(slot);
  key = ascending ? gap->second.end : gap->first;
  return true;
}

void GapCache::offer(std::string_view start, std::string_view end, ClusterTime time,
                     std::uint64_t erased) {
  if (erased < (impl_->is_watched(start) ? kErasedForGap : kErasedForWatching)) return;
  if (start.size() < kTablePrefixSize || start.size() > kMaxKeyBytes) return;
  const std::string last = table_end(table_of(start));
  end = std::min<std::string_view>(end.substr(0, kMaxKeyBytes), last);
  const std::lock_guard lock(impl_->mutex);
  impl_->used.set(slot_of(start));
  if (!impl_->is_watched(start)) {
    if (std::ranges::count(impl_->wishes, slot_of(start)) == 0) {
      impl_->wishes.push_back(slot_of(start));
    }
    impl_->has_wishes = true;
    return;
  }
  if (time < impl_->horizon) return;
  for (auto put = impl_->recent.rbegin(); put != impl_->recent.rend() && put->time > time; ++put) {
    // It may have been cut short, so any key that starts with it may be the one.
    if (start.starts_with(put->key)) return;
    if (put->key > start) end = std::min<std::string_view>(end, put->key);
  }
  if (start >= end) return;
  impl_->cut(start, std::string(end));
  impl_->add(std::string(start), {std::string(end), time});
}

void GapCache::note(const Change& change, ClusterTime time) {
  if (!change.value || !impl_->is_watched(change.key)) return;
  std::string key(change.key.substr(0, kMaxKeyBytes));
  // A change may carry a time that is settled already, yet it is not committed until a later one
  // is.
  time = std::max(time, ClusterTime::from_bits(impl_->settled.bits() + 1));
  const std::lock_guard lock(impl_->mutex);
  if (const auto gap = impl_->find(change.key); gap != impl_->gaps.end()) {
    if (key.size() == change.key.size()) {
      impl_->cut(key, key + '\0');
    } else {
      impl_->gaps.erase(gap);
    }
  }
  std::deque<Put>& recent = impl_->recent;
  recent.push_back({std::move(key), recent.empty() ? time : std::max(time, recent.back().time)});
  if (recent.size() <= kMaxRecentPuts) return;
  impl_->horizon = std::max(impl_->horizon, recent.front().time);
  recent.pop_front();
}

void GapCache::settle(ClusterTime time) {
  impl_->settled = time;
  if (time.seconds >= impl_->review_second) {
    impl_->review_second = time.seconds + kReviewSeconds;
    const std::lock_guard lock(impl_->mutex);
    impl_->forget_unused();
  }
  if (!impl_->has_wishes) return;
  const std::lock_guard lock(impl_->mutex);
  impl_->has_wishes = false;
  for (const std::size_t slot : std::exchange(impl_->wishes, {})) impl_->watched[slot] = true;
  impl_->horizon = std::max(impl_->horizon, time);
}

}  // namespace ostraca::shard
