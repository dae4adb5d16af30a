#include "shard/storage/database.h"

#include <rocksdb/cache.h>
#include <rocksdb/compaction_filter.h>
#include <rocksdb/convenience.h>
#include <rocksdb/experimental.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <limits>
#include <utility>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/damage.h"
#include "server/process/files.h"
#include "shard/storage/checkpoint_files.h"
#include "shard/storage/manifest.h"
#include "shard/storage/patient_files.h"
#include "shard/storage/write_buffer.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20;
constexpr std::size_t kUnreachedBufferBytes = 64 * 1024 * kMebibyte;  // The most it accepts.
constexpr int kWriteBuffers = 3;
constexpr std::size_t kLargestWriteBuffer = 64 * kMebibyte;
constexpr std::size_t kTimeSize = sizeof(std::uint64_t);
// Less than this of a dropped table is left for compactions that happen anyway.
constexpr std::int64_t kWorthReclaimingBytes = 4 * kMebibyte;

// Keys ascend as bytes, and the versions of one key from the newest to the oldest.
class KeyOrder final : public rocksdb::Comparator {
 public:
  KeyOrder() : Comparator(kTimeSize) {}

  const char* Name() const override { return "ostraca.KeyThenTime"; }

  int Compare(const rocksdb::Slice& left, const rocksdb::Slice& right) const override {
    if (const int order = CompareWithoutTimestamp(left, true, right, true)) return order;
    return CompareTimestamp(time_of(right), time_of(left));
  }

  using Comparator::CompareWithoutTimestamp;
  int CompareWithoutTimestamp(const rocksdb::Slice& left, bool left_has_time,
                              const rocksdb::Slice& right, bool right_has_time) const override {
    return compare_bytes({left.data(), left.size() - (left_has_time ? kTimeSize : 0)},
                         {right.data(), right.size() - (right_has_time ? kTimeSize : 0)});
  }

  int CompareTimestamp(const rocksdb::Slice& left, const rocksdb::Slice& right) const override {
    const auto left_bits = load<std::uint64_t>(left.data());
    const auto right_bits = load<std::uint64_t>(right.data());
    return static_cast<int>(left_bits > right_bits) - static_cast<int>(left_bits < right_bits);
  }

  void FindShortestSeparator(std::string*, const rocksdb::Slice&) const override {}
  void FindShortSuccessor(std::string*) const override {}

 private:
  static rocksdb::Slice time_of(const rocksdb::Slice& key) {
    return {key.data() + key.size() - kTimeSize, kTimeSize};
  }

  template <class Word>
  static int compare_words(const char* left, const char* right) {
    const Word left_word = big_endian(load<Word>(left));
    const Word right_word = big_endian(load<Word>(right));
    return static_cast<int>(left_word > right_word) - static_cast<int>(left_word < right_word);
  }

  // The last word may overlap the one before it.
  template <class Word>
  static int compare_by_words(const char* left, const char* right, std::size_t size) {
    const std::size_t last = size - sizeof(Word);
    for (std::size_t at = 0; at < last; at += sizeof(Word)) {
      if (const int order = compare_words<Word>(left + at, right + at)) return order;
    }
    return compare_words<Word>(left + last, right + last);
  }

  // Most keys differ within their first two words, where this is cheaper than a call to memcmp.
  static int compare_bytes(std::string_view left, std::string_view right) {
    const std::size_t size = std::min(left.size(), right.size());
    if (size < sizeof(std::uint32_t)) return left.compare(right);
    const int order = size < sizeof(std::uint64_t)
                          ? compare_by_words<std::uint32_t>(left.data(), right.data(), size)
                          : compare_by_words<std::uint64_t>(left.data(), right.data(), size);
    if (order != 0) return order;
    return static_cast<int>(left.size() > size) - static_cast<int>(right.size() > size);
  }
};

const KeyOrder kKeyOrder;

// A quarter of the memory is left for connections, queries and the log, and of a small setting
// more.
std::shared_ptr<rocksdb::Cache> make_cache(std::size_t memory_bytes,
                                           std::size_t write_buffer_limit) {
  const std::size_t buffers = write_buffer_limit * kWriteBuffers;
  const std::size_t left = std::clamp(128 * kMebibyte, memory_bytes / 4, memory_bytes / 2);
  const std::size_t capacity = std::max(memory_bytes - left, 2 * buffers) - buffers;
  // A file's filter is one block of up to a tenth of the file. If that does not fit in one of the
  // cache's shards, every lookup reads it again.
  constexpr int kMostShardBits = 6;
  const int shard_bits = std::bit_width(capacity / write_buffer_limit / 2);
  return rocksdb::NewLRUCache(capacity, std::min(shard_bits, kMostShardBits));
}

rocksdb::Options make_options(std::shared_ptr<rocksdb::Cache> cache,
                              std::size_t write_buffer_limit) {
  rocksdb::Options options;
  use_patient_files(options);
  record_file_checksums(options);
  options.create_if_missing = true;
  options.comparator = &kKeyOrder;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_file_opening_threads = 1;
  // One flushes. A compaction holds a block of each of its files, and a document is never split
  // between blocks, so a small node affords only one.
  options.max_background_jobs = write_buffer_limit < kLargestWriteBuffer ? 2 : 3;
  options.bytes_per_sync = kMebibyte;
  options.allow_fallocate = false;

  // RocksDB's own threshold lies beyond what one applied batch can add to ours.
  options.write_buffer_size = kUnreachedBufferBytes;
  options.avoid_flush_during_shutdown = true;
  options.max_write_buffer_number = kWriteBuffers;
  options.arena_block_size = 64 << 10;
  options.allow_concurrent_memtable_write = false;
  options.memtable_factory = make_write_buffer_factory();
  // Every insert looks for a key that is not there.
  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = static_cast<double>(write_buffer_limit) / 128 /
                                             static_cast<double>(options.write_buffer_size);

  // Flushes and compactions get what requests leave of the cores; if that is too little, writes
  // slow.
  for (const auto pool : {rocksdb::Env::LOW, rocksdb::Env::HIGH}) {
    rocksdb::Env::Default()->LowerThreadPoolCPUPriority(pool, rocksdb::CpuPriority::kLow);
  }
  options.level_compaction_dynamic_level_bytes = true;
  options.target_file_size_base = write_buffer_limit;
  options.compression = rocksdb::kLZ4Compression;

  rocksdb::BlockBasedTableOptions tables;
  tables.block_cache = std::move(cache);
  tables.block_size = 16 << 10;
  tables.block_restart_interval = 8;
  tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  tables.cache_index_and_filter_blocks = true;
  tables.pin_l0_filter_and_index_blocks_in_cache = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  return options;
}

// RocksDB has no code for a read that the disk has failed.
void report_if_damage(const rocksdb::Status& status) {
  const std::string text = status.ToString();
  const bool is_failed_read = status.IsIOError() && text.find("While pread") != text.npos;
  if (status.IsCorruption() || (is_failed_read && disk::names_damage(text))) {
    disk::report_damage(disk::Damaged::kStore, text);
  }
}

std::size_t index_of(TableId table) { return static_cast<std::size_t>(table); }

}  // namespace

class Database::DroppedTableFilter final : public rocksdb::CompactionFilter {
 public:
  explicit DroppedTableFilter(const Database& database) : database_(database) {}

  const char* Name() const override { return "ostraca.DroppedTables"; }

  bool Filter(int, const rocksdb::Slice& key, const rocksdb::Slice&, std::string*,
              bool*) const override {
    if (const TableId table = table_of(key.ToStringView()); table != table_) {
      table_ = table;
      discard_ = database_.state_of(table) == TableState::kReclaimable;
    }
    return discard_;
  }

 private:
  const Database& database_;
  mutable TableId table_ = TableId::kBookkeeping;
  mutable bool discard_ = false;
};

class Database::FilterFactory final : public rocksdb::CompactionFilterFactory {
 public:
  explicit FilterFactory(const Database& database) : database_(database) {}

  const char* Name() const override { return "ostraca.DroppedTables"; }

  std::unique_ptr<rocksdb::CompactionFilter> CreateCompactionFilter(
      const rocksdb::CompactionFilter::Context&) override {
    return std::make_unique<DroppedTableFilter>(database_);
  }

 private:
  const Database& database_;
};

class Database::FlushListener final : public rocksdb::EventListener {
 public:
  explicit FlushListener(Database& database) : database_(database) {}

  void OnFlushCompleted(rocksdb::DB*, const rocksdb::FlushJobInfo& flush) override {
    database_.finish_flushes(flush.largest_seqno);
  }

  // RocksDB would recover by flushing at a point of its own choice. The log has everything, so
  // stopping is safe.
  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* status) override {
    if (reason == rocksdb::BackgroundErrorReason::kCompaction && status->IsNoSpace()) {
      *status = rocksdb::Status::OK();  // Its inputs are untouched, and it is tried again.
      return;
    }
    report_if_damage(*status);
    log::error("The store cannot go on: {}", status->ToString());
    std::_Exit(EXIT_FAILURE);
  }

 private:
  Database& database_;
};

Database::Database(std::string directory, std::size_t memory_bytes)
    : directory_(std::move(directory)),
      write_buffer_limit_(std::clamp(memory_bytes / 12, 2 * kMebibyte, kLargestWriteBuffer)),
      cache_(make_cache(memory_bytes, write_buffer_limit_)),
      governor_(cache_, memory_bytes),
      rows_(cache_) {
  rocksdb::Options options = make_options(cache_, write_buffer_limit_);
  options.compaction_filter_factory = std::make_shared<FilterFactory>(*this);
  options.listeners.push_back(std::make_shared<FlushListener>(*this));
  create_folder(directory_);  // Or RocksDB logs an error before it creates it.
  recover_manifest(directory_);
  rocksdb::DB* opened = nullptr;
  require(rocksdb::DB::Open(options, directory_, &opened));
  rocks_.reset(opened);
  flushed_sequence_ = rocks_->GetLatestSequenceNumber();
}

Database::~Database() {
  // The listener uses rocks_, so background work ends first.
  rocksdb::CancelAllBackgroundWork(rocks_.get(), true);
  rocks_.reset();
  if (!obsolete_) return;
  std::error_code error;
  std::filesystem::remove_all(directory_, error);
  if (error) log::warning("Cannot remove {}: {}", directory_, error.message());
}

// RocksDB holds writes back until compactions catch up. On a full disk they cannot, and the write
// that it would hold back may be the drop that makes room.
void Database::follow_compactions() {
  const bool is_starved = are_compactions_starved();
  if (std::exchange(ignores_backlog_, is_starved) == is_starved) return;
  const rocksdb::ColumnFamilyOptions usual;
  const auto limit = [is_starved](auto normal) {
    return std::to_string(is_starved ? std::numeric_limits<decltype(normal)>::max() / 4 : normal);
  };
  require(rocks_->SetOptions(
      {{"level0_slowdown_writes_trigger", limit(usual.level0_slowdown_writes_trigger)},
       {"level0_stop_writes_trigger", limit(usual.level0_stop_writes_trigger)},
       {"soft_pending_compaction_bytes_limit", limit(usual.soft_pending_compaction_bytes_limit)},
       {"hard_pending_compaction_bytes_limit", limit(usual.hard_pending_compaction_bytes_limit)}}));
}

void Database::flush(std::uint64_t marker, bool wait) {
  follow_compactions();
  const rocksdb::SequenceNumber sequence = rocks_->GetLatestSequenceNumber();
  {
    const std::lock_guard lock(mutex_);
    flushes_.push_back({sequence, marker, std::exchange(unflushed_drops_, {})});
  }
  rocksdb::FlushOptions options;
  options.wait = wait;
  options.allow_write_stall = true;
  require(rocks_->Flush(options));
  // With nothing new written, no listener will be called.
  finish_flushes(wait ? sequence : 0);
}

void Database::finish_flushes(rocksdb::SequenceNumber sequence) {
  std::vector<TableId> dropped;
  {
    const std::lock_guard lock(mutex_);
    flushed_sequence_ = std::max(flushed_sequence_, sequence);
    for (; !flushes_.empty() && flushes_.front().sequence <= flushed_sequence_;
         flushes_.pop_front()) {
      flushed_marker_ = flushes_.front().marker;
      for (const TableId table : flushes_.front().dropped) {
        tables_[index_of(table)] = TableState::kReclaimable;
        dropped.push_back(table);
      }
    }
  }
  for (const TableId table : dropped) reclaim(table);
}

void Database::drop_table(TableId table, bool flushed) {
  const std::lock_guard lock(mutex_);
  if (tables_.size() <= index_of(table)) tables_.resize(index_of(table) + 1, TableState::kLive);
  tables_[index_of(table)] = flushed ? TableState::kReclaimable : TableState::kDropped;
  if (!flushed) unflushed_drops_.push_back(table);
}

void Database::reclaim(TableId table) {
  if (approximate_bytes(table) < kWorthReclaimingBytes) return;
  retry_compactions();
  // These two calls take keys with their timestamps. The greatest sorts first.
  const std::string newest(kTimeSize, '\xFF');
  const std::string first = table_prefix(table) + newest;
  const std::string end = table_end(table) + newest;
  const rocksdb::Slice from(first);
  const rocksdb::Slice to(end);
  rocksdb::ColumnFamilyHandle* family = rocks_->DefaultColumnFamily();
  rocksdb::Status status = rocksdb::DeleteFilesInRange(rocks_.get(), family, &from, &to, false);
  if (status.ok()) status = rocksdb::experimental::SuggestCompactRange(rocks_.get(), &from, &to);
  if (!status.ok()) log::warning("Cannot reclaim a dropped table's space: {}", status.ToString());
}

Database::TableState Database::state_of(TableId table) const {
  const std::lock_guard lock(mutex_);
  return index_of(table) < tables_.size() ? tables_[index_of(table)] : TableState::kLive;
}

bool Database::is_dropped(TableId table) const { return state_of(table) != TableState::kLive; }

std::int64_t Database::approximate_bytes(TableId table) const {
  const std::string first = table_prefix(table);
  const std::string end = table_end(table);
  const rocksdb::Range range(first, end);
  rocksdb::SizeApproximationOptions options;
  options.include_memtables = true;
  std::uint64_t bytes = 0;
  rocks_->GetApproximateSizes(options, rocks_->DefaultColumnFamily(), &range, 1, &bytes);
  return static_cast<std::int64_t>(bytes);
}

void require(const rocksdb::Status& status) {
  if (status.ok()) return;
  if (status.IsInvalidArgument() &&
      status.ToString().find("full_history_ts_low") != std::string::npos) {
    fail(ErrorCode::kSnapshotTooOld, "The history that this read needs is no longer kept");
  }
  report_if_damage(status);
  fail(status.IsNoSpace() ? ErrorCode::kOutOfDiskSpace : ErrorCode::kInternalError,
       "The store failed: {}", status.ToString());
}

}  // namespace ostraca::shard
