#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/key.h"
#include "shard/storage/keys.h"

namespace ostraca::shard {

struct Change {
  std::string_view key;
  std::optional<std::string_view> value;  // Empty for an erased key.
};

// Changes that have not reached the store, sorted by key, each key once.
using Overlay = std::vector<Change>;

const Change* find_change(const Overlay& changes, std::string_view key);  // Null if there is none.

class Undecided;
using UndecidedList = std::vector<std::shared_ptr<const Undecided>>;  // By the time of preparing.

// Walks a range of keys in one direction. key() and value() last until the cursor moves. It may
// outlive its Snapshot, and pass between threads, but serves one at a time.
class Cursor {
 public:
  virtual ~Cursor() = default;

  virtual bool valid() const = 0;
  virtual std::string_view key() const = 0;
  virtual std::string_view value() const = 0;
  virtual void next() = 0;
  // Ascending: to the first key at or above `key`. Descending: to the last key below it.
  virtual void seek(std::string_view key) = 0;
  // It has had to go to disk, so on an event loop each further step is a trip to a worker thread:
  // do the rest of the batch inside net::run_blocking().
  virtual bool missed_cache() const = 0;
};

struct Epoch;

// The store at one time. Cheap to copy, and thread-safe. While it or one of its cursors lives, the
// history that it needs is kept, up to kMaxHistoryAge; reads then throw Error(SnapshotTooOld).
// On an event loop, a read that misses the cache suspends the fiber instead of the loop.
// A read first waits for the transactions prepared at or below its time that have a key in its
// range.
class Snapshot {
 public:
  Snapshot(std::shared_ptr<const Epoch> epoch, ClusterTime time,
           std::shared_ptr<const UndecidedList> undecided = nullptr)
      : epoch_(std::move(epoch)), time_(time), undecided_(std::move(undecided)) {}

  ClusterTime time() const { return time_; }

  bool get(std::string_view key, std::string& value) const;
  // Whether the store has changed the key above this time. It looks at neither overlays nor
  // prepared transactions: hold the key's lock.
  bool has_changed(std::string_view key) const;
  // The keys in [lower, upper), positioned at the first in that direction.
  std::unique_ptr<Cursor> scan(std::string_view lower, std::string_view upper,
                               Direction direction = Direction::kAscending) const;

  // A dropped table's keys vanish even from snapshots. Call this after reading from one and before
  // trusting what was read; it throws Error(QueryPlanKilled).
  void require_live(TableId table) const;

  // Whether a read of this table might have to wait for a prepared transaction.
  bool has_undecided(TableId table) const;
  // Shows those transactions even if they commit above this time. It is then the state of no one
  // time, but lacks nothing that a read of another shard may have seen before it was taken.
  void include_late_commits() { late_commits_ = true; }

  // Shows these changes on top of the store and of the overlays added before.
  void add_overlay(std::shared_ptr<const Overlay> changes) {
    overlays_.push_back(std::move(changes));
  }

  // Makes scan() see only the keys in [lower, upper).
  void confine(std::string lower, std::string upper);

 private:
  struct Confines;

  std::span<const std::shared_ptr<const Undecided>> undecided() const;
  bool shows(const Undecided& transaction) const;
  const Change* find_unstored(std::string_view key) const;
  bool get_stored(std::string_view key, std::string& value, ClusterTime* written) const;

  std::shared_ptr<const Epoch> epoch_;
  ClusterTime time_;
  std::shared_ptr<const UndecidedList> undecided_;
  bool late_commits_ = false;
  std::vector<std::shared_ptr<const Overlay>> overlays_;
  std::shared_ptr<const Confines> confines_;
};

}  // namespace ostraca::shard
