#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// Ranges in which every key has been erased. RocksDB steps over erased keys one by one until a
// compaction drops them, and an index on a counter, or the front of a queue, leaves one for each
// write just where the next search begins. A cursor that has crossed such a run notes it here, and
// later ones jump. Thread-safe.
class GapCache {
 public:
  GapCache();
  ~GapCache();

  // Moves the target of a Cursor::seek() across a gap that it meets and that a read at `time` would
  // find.
  bool skip(std::string& key, ClusterTime time, Direction direction = Direction::kAscending) const;

  // A read at `time` found no key in [start, end), which is in one table, and passed this many
  // erased ones. It began when all changes up to its time had been committed.
  void offer(std::string_view start, std::string_view end, ClusterTime time, std::uint64_t erased);

  // As RowCache's.
  void note(const Change& change, ClusterTime time);
  void settle(ClusterTime time);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
