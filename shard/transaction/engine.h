#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/commands/context.h"
#include "shard/catalog/catalog.h"
#include "shard/replication/state_machine.h"

namespace ostraca {
class ClusterClock;
}
namespace ostraca::replication {
class Replica;
}

namespace ostraca::shard {

class Ledger;
class LockTable;
class MultiWriteGate;
class OutcomeTable;
class Sequencer;
class Store;
class TransactionTable;

// Committed data, and the catalog entry that describes it at the same time.
struct ReadView {
  Snapshot snapshot;
  CatalogEntry entry;
};

// Collects the ids of a collection's records as the applier changes them, while it lives.
// Every change above the time of a snapshot taken after its creation is reported, and is there to
// take by the time a snapshot shows it.
class ChangedRecords {
 public:
  virtual ~ChangedRecords() = default;
  // The ids noted since the last call, each once, ascending.
  virtual std::vector<RecordId> take() = 0;
};

// Hears of each key that the applier changes, and then that readers see those changes. The calls
// come one at a time, hold up the applier, and must not suspend.
class KeyObserver {
 public:
  virtual ~KeyObserver() = default;
  virtual void note(const Change& change) = 0;
  virtual void published() = 0;
  // A copy of another member's data has taken the place of every key.
  virtual void replaced() {}
};

// One member's data: the store, the catalog, and the path that writes take to them. Thread-safe.
class Engine {
 public:
  Engine(const std::string& directory, std::size_t memory_bytes, ClusterClock& clock);
  ~Engine();

  // Set-up: the replica is built on state_machine(), and attached before it starts.
  replication::StateMachine& state_machine();
  void attach(replication::Replica& replica);
  // Runs `duty` in a fiber on `loop` each time this member becomes primary, and interrupts it,
  // with InterruptedDueToReplStateChange, when that ends.
  void add_primary_duty(net::Loop& loop, std::function<void()> duty);
  // After the replica has stopped: ends the duties, and flushes so that the next start is quick.
  void close();

  // The latest applied state. It checks neither role nor lease: the dispatcher has done that.
  ReadView read(const Namespace& name) const;
  // The state at a time that is not below the snapshot history, once that state is final.
  ReadView read_at(const Namespace& name, ClusterTime time);
  // Its two halves.
  Snapshot snapshot_at(ClusterTime time);
  CatalogEntry entry_at(const Snapshot& snapshot, const Namespace& name) const;
  // The newest time whose state is final here. It may be above the applied time, where the log is
  // known to have nothing in between.
  ClusterTime final_time() const;
  // Every commit at or below it has been applied here, and no other will ever be made there. It
  // lies below every undecided prepare, and follows from the log, so it is good on any member.
  ClusterTime closed_time() const;
  // Suspends until closed_time() reaches `time`; false at the deadline. With `advance`, an idle
  // primary is made to close that time, and a secondary asks the primary to.
  bool wait_for_closed_time(ClusterTime time, net::Deadline deadline, bool advance);
  // No commit of several shards that has been applied here is above this.
  ClusterTime newest_shared_commit() const;
  // Suspends until read() shows every write at or below `time`.
  void catch_up_to(ClusterTime time);
  // Suspends until the entry is no longer the one that has this `changed_at`.
  void wait_for_catalog_change(const Namespace& name, ClusterTime changed_at);

  // Suspends until the stamp's write set, and all before it, are committed and visible. Throws
  // Error(InterruptedDueToReplStateChange), which means that the outcome is unknown.
  void wait(Stamp stamp);
  // Throws Error(NotWritablePrimary) unless this member is primary and holds the lease.
  void confirm_primary();

  std::unique_ptr<ChangedRecords> watch_records(TableId table);
  // It gets a first published() at once.
  void add_observer(KeyObserver& observer);
  void remove_observer(KeyObserver& observer);
  std::int64_t approximate_bytes(TableId table) const;  // On disk and in the write buffer.

  const Catalog& catalog() const;
  const Store& store() const;
  ClusterClock& clock();
  replication::Replica& replica();
  Sequencer& sequencer();
  LockTable& locks();
  OutcomeTable& outcomes();
  MultiWriteGate& multi_writes();
  MultiWriteGate& transaction_gate();
  TransactionTable& transactions();
  Ledger& ledger();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
