#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "shard/storage/snapshot.h"

namespace rocksdb {
class Cache;
}

namespace ostraca::shard {

// The newest versions of keys that have been read one at a time. A get from RocksDB searches a
// write buffer and several table files; this takes one hash lookup. Its own row cache does not work
// with timestamps. The rows share the block cache, and so its budget. Thread-safe.
class RowCache {
 public:
  explicit RowCache(std::shared_ptr<rocksdb::Cache> cache);
  ~RowCache();

  // False unless the cached version is the one that a read at `time` would find.
  bool find(std::string_view key, ClusterTime time, std::string& value) const;

  // Every change at or below this has been committed to RocksDB.
  ClusterTime settled_time() const;
  // Offers what a read found. `seen` is the lower of its time and the settled_time() before it.
  void offer(std::string_view key, std::string_view value, ClusterTime seen);

  // For the store's writer: a change comes here before it is committed, and the time is settled
  // afterwards.
  void note(const Change& change, ClusterTime time);
  void settle(ClusterTime time);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
