#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "shard/storage/cache_governor.h"
#include "shard/storage/gap_cache.h"
#include "shard/storage/row_cache.h"

// Private to shard/storage: the only header that shows RocksDB.
namespace ostraca::shard {

// A ClusterTime as RocksDB's user-defined timestamp.
class Timestamp {
 public:
  explicit Timestamp(ClusterTime time)
      : bits_(time.bits()), slice_(reinterpret_cast<const char*>(&bits_), sizeof bits_) {}
  Timestamp(const Timestamp&) = delete;
  Timestamp& operator=(const Timestamp&) = delete;

  const rocksdb::Slice& slice() const { return slice_; }

 private:
  std::uint64_t bits_;
  rocksdb::Slice slice_;
};

// One open RocksDB folder. It never flushes by itself, so every table file ends at a point that
// the caller of flush() chose. Thread-safe.
class Database {
 public:
  Database(std::string directory, std::size_t memory_bytes);
  ~Database();

  rocksdb::DB& rocks() const { return *rocks_; }
  RowCache& rows() { return rows_; }
  GapCache& gaps() { return gaps_; }
  std::size_t write_buffer_limit() const { return write_buffer_limit_; }

  // flushed_marker() gives `marker` once all that has been written so far is on disk.
  void flush(std::uint64_t marker, bool wait);
  std::uint64_t flushed_marker() const { return flushed_marker_; }

  // The keys go once the next flush is on disk: a restart before that would need them again.
  void drop_table(TableId table, bool flushed);
  bool is_dropped(TableId table) const;
  std::int64_t approximate_bytes(TableId table) const;

  void delete_when_closed() { obsolete_ = true; }

 private:
  class DroppedTableFilter;
  class FilterFactory;
  class FlushListener;

  enum class TableState : char { kLive, kDropped, kReclaimable };
  struct Flush {
    rocksdb::SequenceNumber sequence;
    std::uint64_t marker;
    std::vector<TableId> dropped;
  };

  TableState state_of(TableId table) const;
  void follow_compactions();
  void finish_flushes(rocksdb::SequenceNumber sequence);
  void reclaim(TableId table);

  std::string directory_;
  std::size_t write_buffer_limit_;
  std::shared_ptr<rocksdb::Cache> cache_;
  CacheGovernor governor_;
  RowCache rows_;
  GapCache gaps_;
  std::atomic<bool> obsolete_ = false;
  bool ignores_backlog_ = false;  // The applier's.
  std::atomic<std::uint64_t> flushed_marker_ = 0;

  mutable std::mutex mutex_;
  std::vector<TableState> tables_;  // By id; those past the end are live.
  std::vector<TableId> unflushed_drops_;
  std::deque<Flush> flushes_;
  rocksdb::SequenceNumber flushed_sequence_ = 0;

  std::unique_ptr<rocksdb::DB> rocks_;
};

// Whoever holds one keeps the database open, and its history from `floor` on.
struct Epoch {
  std::shared_ptr<Database> database;
  ClusterTime floor;
};

// Throws Error unless the status is OK.
void require(const rocksdb::Status& status);

}  // namespace ostraca::shard
