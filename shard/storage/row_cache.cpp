#include "shard/storage/row_cache.h"

#include <rocksdb/cache.h>
#include <xxhash.h>

#include <array>
#include <atomic>
#include <mutex>

namespace ostraca::shard {
namespace {

constexpr std::size_t kStripes = 16;
constexpr std::size_t kSlots = 8192;
// Copying a larger value costs more than finding it.
constexpr std::size_t kMaxRowBytes = std::size_t{32} << 10;

// Followed in memory by its value.
struct Row {
  ClusterTime valid_from;
  std::size_t size = 0;

  std::string_view value() const { return {reinterpret_cast<const char*>(this + 1), size}; }
};

void delete_row(const rocksdb::Slice& /*key*/, void* row) { ::operator delete(row); }

std::size_t slot_of(std::string_view key) { return XXH3_64bits(key.data(), key.size()) % kSlots; }

}  // namespace

struct RowCache::Impl {
  std::mutex& mutex_of(std::size_t slot) { return stripes[slot % kStripes]; }
  std::atomic<bool>& is_table_cached(std::string_view key) {
    return cached_tables[static_cast<std::size_t>(table_of(key)) % kSlots];
  }

  void insert(std::string_view key, std::string_view value, ClusterTime valid_from) const {
    const std::size_t bytes = sizeof(Row) + value.size();
    auto* row = new (::operator new(bytes)) Row{valid_from, value.size()};
    value.copy(reinterpret_cast<char*>(row + 1), value.size());
    // If there is no room, the cache frees the row and still reports success.
    cache->Insert(key, row, bytes, delete_row).PermitUncheckedError();
  }

  std::shared_ptr<rocksdb::Cache> cache;
  std::atomic<std::uint64_t> settled = 0;
  ClusterTime opened;  // No version that was on disk at the start is newer.
  std::array<std::mutex, kStripes> stripes;
  // For the keys of each slot: a time by which their last change was settled. A reader that has
  // seen that time has read the newest version, and no writer is about to replace it.
  std::array<ClusterTime, kSlots> changed;
  // Whether a table has had rows cached, by its id's low bits. Most changes need no lookup.
  std::array<std::atomic<bool>, kSlots> cached_tables{};
};

RowCache::RowCache(std::shared_ptr<rocksdb::Cache> cache) : impl_(std::make_unique<Impl>()) {
  impl_->cache = std::move(cache);
}

RowCache::~RowCache() = default;

bool RowCache::find(std::string_view key, ClusterTime time, std::string& value) const {
  rocksdb::Cache::Handle* handle = impl_->cache->Lookup(key);
  if (handle == nullptr) return false;
  const Row& row = *static_cast<const Row*>(impl_->cache->Value(handle));
  const bool usable = row.valid_from <= time;
  if (usable) value = row.value();
  impl_->cache->Release(handle);
  return usable;
}

ClusterTime RowCache::settled_time() const { return ClusterTime::from_bits(impl_->settled); }

void RowCache::offer(std::string_view key, std::string_view value, ClusterTime seen) {
  if (value.size() > kMaxRowBytes || seen == ClusterTime()) return;
  const std::size_t slot = slot_of(key);
  const std::lock_guard lock(impl_->mutex_of(slot));
  const ClusterTime changed = std::max(impl_->changed[slot], impl_->opened);
  if (changed > seen) return;
  impl_->is_table_cached(key).store(true, std::memory_order_relaxed);
  impl_->insert(key, value, changed);
}

void RowCache::note(const Change& change, ClusterTime time) {
  const std::size_t slot = slot_of(change.key);
  const std::lock_guard lock(impl_->mutex_of(slot));
  // A change may carry a time that is settled already, yet it is not committed until a later one
  // is.
  const auto unsettled = ClusterTime::from_bits(impl_->settled + 1);
  impl_->changed[slot] = std::max({impl_->changed[slot], time, unsettled});
  if (!impl_->is_table_cached(change.key)) return;

  rocksdb::Cache::Handle* handle = impl_->cache->Lookup(change.key);
  if (handle == nullptr) return;
  impl_->cache->Release(handle);
  // A full cache drops an insert, and would then keep the old row if a reader has it in hand.
  impl_->cache->Erase(change.key);
  if (change.value && change.value->size() <= kMaxRowBytes) {
    impl_->insert(change.key, *change.value, time);
  }
}

void RowCache::settle(ClusterTime time) {
  if (impl_->settled == 0) impl_->opened = time;
  impl_->settled = time.bits();
}

}  // namespace ostraca::shard
