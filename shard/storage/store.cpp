#include "shard/storage/store.h"

#include <rocksdb/env.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <filesystem>
#include <map>

#include "proto/error.h"
#include "server/process/disk_space.h"
#include "server/process/files.h"
#include "shard/storage/checkpoint_files.h"
#include "shard/storage/compaction.h"
#include "shard/storage/database.h"
#include "shard/storage/patient_files.h"
#include "shard/storage/undecided.h"

namespace ostraca::shard {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kEpochLength{1};
constexpr std::int64_t kDroppedBytesWorthAFlush = std::int64_t{16} << 20;
constexpr std::size_t kBufferBytesPerKey = 64;  // A sequence number, and a slot of the tree.
constexpr std::size_t kKeptBatchBytes = std::size_t{8} << 20;
constexpr std::size_t kMaxHolds = 16;

// Figures of statistics(), and the properties that give them.
constexpr std::pair<std::string_view, const char*> kProperties[] = {
    {"fileBytes", "rocksdb.total-sst-files-size"},
    {"writeBufferBytes", "rocksdb.cur-size-all-mem-tables"},
    {"cacheBytes", "rocksdb.block-cache-usage"},
    {"cacheCapacityBytes", "rocksdb.block-cache-capacity"},
    {"pendingCompactionBytes", "rocksdb.estimate-pending-compaction-bytes"},
};

// The store's folder holds one database for each installed checkpoint, under ascending numbers, so
// that one rename switches to the next. Returns the newest number, and removes the others.
std::uint64_t keep_newest_generation(const std::string& directory) {
  std::filesystem::create_directories(directory);
  sync_path(directory);  // A killed process may have renamed the newest and got no further.
  std::vector<std::uint64_t> generations;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    const std::string name = entry.path().filename();
    std::uint64_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (std::to_string(number) == name) generations.push_back(number);
  }
  const std::uint64_t newest = generations.empty() ? 1 : std::ranges::max(generations);
  for (const std::uint64_t number : generations) {
    if (number != newest) std::filesystem::remove_all(fmt::format("{}/{}", directory, number));
  }
  return newest;
}

}  // namespace

struct Store::Impl {
  // An epoch that has ended. It is held for kMinHistoryAge, and then only watched.
  struct PastEpoch {
    std::shared_ptr<const Epoch> held;
    std::weak_ptr<const Epoch> watched;
    Clock::time_point ended;
  };

  struct Hold {
    std::shared_ptr<const Epoch> epoch;
    Clock::time_point expiry;
  };

  std::string generation_path() const { return fmt::format("{}/{}", directory, generation); }

  Snapshot open_generation() {
    database = std::make_shared<Database>(generation_path(), memory_bytes);
    sync_path(directory);
    Snapshot opened(std::make_shared<Epoch>(Epoch{database, {}}), ClusterTime::max());
    for (const auto row =
             opened.scan(table_prefix(TableId::kDroppedTables), table_end(TableId::kDroppedTables));
         row->valid(); row->next()) {
      database->drop_table(table_of(row->key().substr(kTablePrefixSize)), true);
    }
    return opened;
  }

  std::shared_ptr<Database> current_database() {
    const std::lock_guard lock(mutex);
    return current->database;
  }

  // With the mutex held.
  void start_epoch(Clock::time_point now) {
    past.push_back({current, current, now});
    current = std::make_shared<Epoch>(Epoch{database, published});
    epoch_start = now;
    for (PastEpoch& epoch : past) {
      if (now - epoch.ended < kMinHistoryAge) break;
      epoch.held.reset();
    }
    expire_holds(now);
    std::erase_if(past, [&](const PastEpoch& epoch) {
      return epoch.watched.expired() || (now - epoch.ended > kMaxHistoryAge && !is_held(epoch));
    });
  }

  // With the mutex held, as for the next.
  void expire_holds(Clock::time_point now) {
    std::erase_if(holds, [now](const auto& hold) { return hold.second.expiry < now; });
  }

  bool is_held(const PastEpoch& epoch) const {
    return std::ranges::any_of(
        holds, [&epoch](const auto& hold) { return hold.second.epoch == epoch.watched.lock(); });
  }

  bool has_holds() {
    const std::lock_guard lock(mutex);
    return !holds.empty();
  }

  // With the mutex held. No read is below this time, and none can begin there.
  ClusterTime oldest_in_use() const {
    ClusterTime oldest = current->floor;
    for (const PastEpoch& epoch : past) {
      if (const auto used = epoch.watched.lock()) oldest = std::min(oldest, used->floor);
    }
    return oldest;
  }

  void drop(TableId table) {
    database->drop_table(table, false);
    dropped_bytes += database->approximate_bytes(table);
  }

  void drop_retired(ClusterTime up_to) {
    for (; !retired.empty() && retired.front().second <= up_to; retired.pop_front()) {
      drop(retired.front().first);
    }
  }

  // The history floor is durable at once, so it may not pass what a restart would start from.
  void raise_history_floor() {
    for (; !flushes.empty() && flushes.front().first <= database->flushed_marker();
         flushes.pop_front()) {
      flushed_time = flushes.front().second;
    }
    ClusterTime floor = flushed_time;
    {
      const std::lock_guard lock(mutex);
      floor = std::min(floor, oldest_in_use());
      if (floor <= history_floor) return;
      history_floor = floor;
    }
    rocksdb::DB& rocks = database->rocks();
    require(rocks.IncreaseFullHistoryTsLow(rocks.DefaultColumnFamily(),
                                           Timestamp(floor).slice().ToString()));
  }

  std::string directory;
  std::size_t memory_bytes = 0;

  // The applier's.
  std::uint64_t generation = 0;
  std::shared_ptr<Database> database;
  rocksdb::WriteBatch batch;
  std::size_t buffered_bytes = 0;  // Since the last flush, as are the dropped bytes.
  std::int64_t dropped_bytes = 0;
  std::deque<std::pair<std::uint64_t, ClusterTime>> flushes;  // Markers and their times.
  ClusterTime flushed_time;
  std::deque<std::pair<TableId, ClusterTime>> retired;  // Dropped then, but still readable.

  std::atomic<bool> flush_requested = false;

  std::mutex mutex;
  std::shared_ptr<const Epoch> current;
  Clock::time_point epoch_start;
  std::deque<PastEpoch> past;
  std::map<Uuid, Hold> holds;
  ClusterTime published;
  std::shared_ptr<const UndecidedList> undecided;
  ClusterTime history_floor;
  std::uint64_t resumed_marker = 0;
};

Store::Store(const std::string& directory, std::size_t memory_bytes)
    : impl_(std::make_unique<Impl>()) {
  impl_->directory = directory;
  impl_->memory_bytes = memory_bytes;
  impl_->generation = keep_newest_generation(directory);
  impl_->open_generation();
  resume(0, {});
}

Store::~Store() = default;

Snapshot Store::latest() const {
  const std::lock_guard lock(impl_->mutex);
  return {impl_->current, impl_->published, impl_->undecided};
}

Snapshot Store::newest() const {
  const std::lock_guard lock(impl_->mutex);
  return {impl_->current, ClusterTime::max()};
}

Snapshot Store::at(ClusterTime time) const {
  const std::lock_guard lock(impl_->mutex);
  if (time >= impl_->current->floor) return {impl_->current, time, impl_->undecided};
  for (auto past = impl_->past.rbegin(); past != impl_->past.rend(); ++past) {
    const auto epoch = past->watched.lock();
    if (epoch && epoch->floor <= time) return {epoch, time, impl_->undecided};
  }
  fail(ErrorCode::kSnapshotTooOld, "The history at Timestamp({}, {}) is no longer kept",
       time.seconds, time.increment);
}

void Store::hold(const Uuid& id, Clock::duration lease) const {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(impl_->mutex);
  impl_->expire_holds(now);
  if (impl_->holds.size() >= kMaxHolds && !impl_->holds.contains(id)) {
    fail(ErrorCode::kOperationFailed, "History is held for {} backups, which is the limit",
         kMaxHolds);
  }
  impl_->holds.try_emplace(id, Impl::Hold{impl_->current}).first->second.expiry = now + lease;
}

void Store::release(const Uuid& id) const {
  const std::lock_guard lock(impl_->mutex);
  impl_->holds.erase(id);
}

void Store::stage(const Change& change, ClusterTime time) {
  rocksdb::ColumnFamilyHandle* family = impl_->database->rocks().DefaultColumnFamily();
  impl_->database->rows().note(change, time);
  impl_->database->gaps().note(change, time);
  const Timestamp stamp(time);
  require(change.value ? impl_->batch.Put(family, change.key, stamp.slice(), *change.value)
                       : impl_->batch.Delete(family, change.key, stamp.slice()));
}

std::size_t Store::staged_bytes() const { return impl_->batch.GetDataSize(); }

void Store::commit() {
  if (impl_->batch.Count() == 0) return;
  rocksdb::WriteOptions options;
  options.disableWAL = true;
  require(impl_->database->rocks().Write(options, &impl_->batch));
  impl_->buffered_bytes += staged_bytes() + impl_->batch.Count() * kBufferBytesPerKey;
  if (staged_bytes() > kKeptBatchBytes) impl_->batch = rocksdb::WriteBatch();
  impl_->batch.Clear();
}

void Store::publish(ClusterTime time, std::shared_ptr<const UndecidedList> undecided) {
  impl_->database->rows().settle(time);
  impl_->database->gaps().settle(time);
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(impl_->mutex);
  impl_->published = time;
  impl_->undecided.swap(undecided);
  if (now - impl_->epoch_start < kEpochLength) return;
  impl_->start_epoch(now);
  const ClusterTime oldest = impl_->oldest_in_use();
  lock.unlock();
  impl_->drop_retired(oldest);
}

std::string Store::dropped_table_key(TableId table) {
  return table_prefix(TableId::kDroppedTables) + table_prefix(table);
}

void Store::drop_table(TableId table, ClusterTime time) {
  const std::string key = dropped_table_key(table);
  std::string unused;
  const bool marked = newest().get(key, unused);
  if (!marked) {
    stage({key, ""}, time);
    commit();
  }
  if (marked || impl_->has_holds()) {
    impl_->retired.emplace_back(table, time);
  } else {
    impl_->drop(table);
  }
}

std::int64_t Store::approximate_bytes(TableId table) const {
  return impl_->current_database()->approximate_bytes(table);
}

Document Store::statistics() const {
  const std::shared_ptr<Database> database = impl_->current_database();
  Builder out;
  for (const auto& [name, property] : kProperties) {
    std::uint64_t bytes = 0;
    if (!database->rocks().GetIntProperty(property, &bytes)) continue;
    out.add(name, static_cast<std::int64_t>(bytes));
  }
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(impl_->directory, error);
  if (!error) out.add("diskBytes", static_cast<std::int64_t>(disk.capacity));
  return out.finish();
}

std::int64_t Store::compact(TableId table) const {
  retry_compactions();
  return shard::compact(*impl_->current_database(), table);
}

void Store::request_flush() const { impl_->flush_requested = true; }

bool Store::wants_flush() const {
  const std::int64_t worth_reclaiming = disk::is_low() ? 1 : kDroppedBytesWorthAFlush;
  return impl_->flush_requested || impl_->dropped_bytes >= worth_reclaiming ||
         impl_->buffered_bytes >= impl_->database->write_buffer_limit();
}

void Store::flush(std::uint64_t marker, bool wait) {
  impl_->flush_requested = false;
  impl_->dropped_bytes = 0;
  impl_->buffered_bytes = 0;
  impl_->raise_history_floor();
  // Only this thread changes these. A replay from this flush may commit just above a prepare.
  const auto& undecided = impl_->undecided;
  impl_->flushes.emplace_back(marker,
                              undecided ? undecided->front()->prepared_at : impl_->published);
  impl_->database->flush(marker, wait);
}

std::uint64_t Store::flushed_marker() const {
  const std::lock_guard lock(impl_->mutex);
  return std::max(impl_->resumed_marker, impl_->current->database->flushed_marker());
}

void Store::create_checkpoint(const std::string& directory) {
  write_checkpoint(impl_->database->rocks(), directory);
}

Snapshot Store::install_checkpoint(const std::string& directory) {
  const std::shared_ptr<Database> replaced = impl_->database;
  ++impl_->generation;
  require(rocksdb::Env::Default()->RenameFile(directory, impl_->generation_path()));
  Snapshot installed = impl_->open_generation();
  replaced->delete_when_closed();
  impl_->buffered_bytes = 0;
  return installed;
}

void Store::resume(std::uint64_t marker, ClusterTime time,
                   std::shared_ptr<const UndecidedList> undecided) {
  impl_->database->rows().settle(time);
  impl_->database->gaps().settle(time);
  impl_->flushes.clear();
  impl_->retired.clear();
  impl_->flushed_time = time;

  // Declared before the lock, since ending the last epoch of a database closes it.
  std::deque<Impl::PastEpoch> past;
  std::map<Uuid, Impl::Hold> holds;
  auto epoch = std::make_shared<const Epoch>(Epoch{impl_->database, time});
  const std::lock_guard lock(impl_->mutex);
  impl_->past.swap(past);
  impl_->holds.swap(holds);
  impl_->current.swap(epoch);
  impl_->epoch_start = Clock::now();
  impl_->published = time;
  impl_->undecided.swap(undecided);
  impl_->history_floor = time;
  impl_->resumed_marker = marker;
}

}  // namespace ostraca::shard
