#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "proto/document.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// History is kept this long for any read, and this long for a snapshot that is in use but not held.
inline constexpr std::chrono::seconds kMinHistoryAge{60};
inline constexpr std::chrono::hours kMaxHistoryAge{1};

// A versioned map of byte strings, ordered by key. It has no log of its own: after a crash it holds
// exactly what it held at some call of flush(). Disk failures throw Error.
// Threading: the const members may be called from any thread, and the others only by the applier.
class Store {
 public:
  Store(const std::string& directory, std::size_t memory_bytes);
  ~Store();

  // At the published time.
  Snapshot latest() const;
  // Not a fixed state: each read sees whatever has been committed by then.
  Snapshot newest() const;
  // Throws Error(SnapshotTooOld) if that history is gone.
  Snapshot at(ClusterTime time) const;

  // Keeps all history from now on, that of dropped tables too, until release() or for as long as
  // the lease. Holding the same id again only renews the lease. Throws if there are too many.
  void hold(const Uuid& id, std::chrono::steady_clock::duration lease) const;
  void release(const Uuid& id) const;

  // A key's times must never decrease.
  void stage(const Change& change, ClusterTime time);
  std::size_t staged_bytes() const;
  void commit();  // Writes what is staged, all or nothing.
  // All at or below the time has been committed, except what is `undecided`, which may be null.
  void publish(ClusterTime time, std::shared_ptr<const UndecidedList> undecided);

  // The table's keys vanish, and their space comes back after the next flush.
  void drop_table(TableId table, ClusterTime time);
  // If this key has been written by then, reads of earlier times keep the table for as long as they
  // keep its history.
  static std::string dropped_table_key(TableId table);
  std::int64_t approximate_bytes(TableId table) const;
  Document statistics() const;  // Sizes of files, buffers, the cache and the disk, in bytes.
  // Rewrites the files that hold the table, without the versions that no read needs any more, and
  // gives the bytes freed. It blocks.
  std::int64_t compact(TableId table) const;
  void request_flush() const;  // Makes wants_flush() true until the next flush.

  bool wants_flush() const;
  // flushed_marker() gives `marker` once all that is committed now is on disk.
  void flush(std::uint64_t marker, bool wait);
  std::uint64_t flushed_marker() const;

  // Right after a flush that waited.
  void create_checkpoint(const std::string& directory);
  // Moves the folder in, and returns its state. Snapshots show the old one until resume().
  Snapshot install_checkpoint(const std::string& directory);
  // After opening or installing: says which flush the state on disk is from, and publishes it.
  // History starts there.
  void resume(std::uint64_t marker, ClusterTime time,
              std::shared_ptr<const UndecidedList> undecided = nullptr);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
