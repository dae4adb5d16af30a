#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "server/clock.h"
#include "server/commands/context.h"
#include "shard/replication/replica.h"
#include "shard/storage/store.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {

// A catalog name that a write set depends on, as a hash. A collision only causes a redo.
struct CatalogUse {
  std::size_t name_hash = 0;
  bool changed = false;  // By this write set.

  static CatalogUse of(std::string_view name, bool changed = false) {
    return {std::hash<std::string_view>()(name), changed};
  }
};

// What a write set that cannot be redone does while writes are paused.
enum class IfPaused {
  kGoOn,
  kWait,
  kGiveUp,  // After a moment, with Error(LockTimeout): another shard is waiting for it.
};

// Puts a primary's write sets in order: gives each its time and its place in the log, keeps it
// visible to later writers until it is applied, and lets commands wait for that. Thread-safe.
class Sequencer {
 public:
  Sequencer(Store& store, ClusterClock& clock);
  ~Sequencer();
  void attach(replication::Replica& replica);

  // Zero unless this member is primary.
  replication::Term term() const { return term_; }
  replication::Term require_term() const;  // Throws Error(NotWritablePrimary) instead.
  // Above every time that an earlier primary has closed.
  ClusterTime term_start() const;
  ClusterTime applied_time() const { return ClusterTime::from_bits(applied_); }

  // Back-pressure: suspends while too much is stamped and not yet applied.
  void wait_for_room(IfPaused if_paused = IfPaused::kWait);

  // While there are more pauses than resumptions, writers find no room. Each returns how many are
  // left in force; resume_writes() nothing if there was none. They all end with the term.
  std::int64_t pause_writes();
  std::optional<std::int64_t> resume_writes();

  struct Stamped {
    bool accepted = false;
    // If accepted, the newest write set: this one, or for an empty one, all that it may have read.
    // Otherwise the catalog change that got in its way.
    Stamp stamp;
  };
  // Accepts the write set, if there is one, unless one of the names has been changed by a write
  // set above `basis`. Throws Error(NotWritablePrimary).
  Stamped stamp(replication::Term term, ClusterTime basis, std::span<const CatalogUse> names,
                std::optional<SealedWriteSet> writes, IfPaused if_paused = IfPaused::kGoOn);
  // Logs a write set that only moves the time on.
  Stamp stamp_no_op();

  // For writers: the newest unapplied change of a key, if there is one.
  enum class Pending { kNone, kPut, kErased };
  Pending find_pending(std::string_view key, std::string& value) const;
  Snapshot snapshot_with_pending() const;
  // The keys in [lower, upper) that have unapplied changes. `visit` runs under a mutex.
  void for_each_pending(std::string_view lower, std::string_view upper,
                        FunctionRef<void(std::string_view key)> visit) const;

  // As Engine::wait().
  void wait(Stamp stamp);
  // For all that has been stamped so far. Throws Error(NotWritablePrimary) in another term.
  void wait_for_stamped(replication::Term term);
  // In any role; false at the deadline.
  bool wait_for_applied_time(ClusterTime time, net::Deadline deadline = net::kNever);
  // As Engine's.
  ClusterTime final_time() const;
  ClusterTime closed_time() const;
  bool wait_for_closed_time(ClusterTime time, net::Deadline deadline);
  // On a primary: waits for the write sets stamped at or below `time`, and stamps none there later.
  void wait_for_stamps_up_to(ClusterTime time);
  // The same, and no later primary will stamp any there either.
  void close_time(ClusterTime time);

  // The stored state that this member started from, or has last copied from another.
  struct Origin {
    replication::Index index = 0;
    ClusterTime time;
  };
  Origin origin() const;

  // For the applier.
  void set_origin(Origin origin);
  void publish(ClusterTime time, ClusterTime ceiling,
               std::shared_ptr<const UndecidedList> undecided);
  void start_leading(replication::Term term);
  void stop_leading();

 private:
  struct Impl;

  std::atomic<replication::Term> term_ = 0;
  std::atomic<std::uint64_t> applied_ = 0;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
