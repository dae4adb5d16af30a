#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "shard/replication/state_machine.h"
#include "shard/transaction/engine.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {

struct LoggedTransaction;

// Takes committed write sets to the store, and to what is served from memory: the catalog, totals,
// outcomes and the ledger. The last three, and the applied index, reach the store only just before
// each flush, since a restart begins at a flush and replays the log from there.
class Applier final : public replication::StateMachine {
 public:
  // `on_role_change` is told whether this member is now primary.
  Applier(Store& store, Catalog& catalog, OutcomeTable& outcomes, Ledger& ledger,
          Sequencer& sequencer, std::function<void(bool)> on_role_change);

  replication::Index durable_index() const override;
  ClusterTime applied_time() const override;
  void apply(std::span<const replication::CommittedEntry> entries) override;
  void start_flush() override { flush(false); }
  void start_leading(replication::Term term) override;
  void stop_leading() override;
  replication::Index create_checkpoint(const std::string& directory) override;
  void install_checkpoint(const std::string& directory) override;

  void flush(bool wait);
  std::unique_ptr<ChangedRecords> watch_records(TableId table);  // Any thread.
  void add_observer(KeyObserver& observer);                      // Any thread.
  void remove_observer(KeyObserver& observer);                   // Any thread.

 private:
  class Watcher;

  // Stored as it is.
  struct Progress {
    replication::Index index = 0;
    ClusterTime time;
    ClusterTime ceiling;
    std::uint64_t last_table = static_cast<std::uint64_t>(TableId::kFirstAllocated);
  };

  struct Staged {
    LoggedWriteSet write_set;
    std::shared_ptr<LoggedTransaction> ended;  // The transaction that it commits or aborts.
  };

  void resume_from(const Snapshot& stored);
  void stage(const LoggedWriteSet& write_set);
  void commit_staged();
  void apply_in_memory(const LoggedWriteSet& write_set);
  void apply_commit(const LoggedTransaction& transaction);
  void reserve_records(const TransactionId& prepared);
  void publish();
  void apply_catalog_rows(std::vector<Change>& rows, ClusterTime time);
  void add_totals(const TotalsChange& change);
  void save_totals();

  Store& store_;
  Catalog& catalog_;
  OutcomeTable& outcomes_;
  Ledger& ledger_;
  Sequencer& sequencer_;
  std::function<void(bool)> on_role_change_;

  Progress progress_;
  replication::Index saved_index_ = 0;
  std::vector<Staged> staged_;
  std::set<TableId> unsaved_totals_;

  // Held from noting a batch's changes until publishing them, so that a watcher gets either the
  // notes or a snapshot that has the changes.
  std::mutex watchers_mutex_;
  std::vector<Watcher*> watchers_;
  std::vector<KeyObserver*> observers_;
  std::shared_ptr<const UndecidedList> undecided_;  // As published.
};

}  // namespace ostraca::shard
