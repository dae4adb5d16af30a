#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "server/query/memory_account.h"
#include "shard/transaction/engine.h"
#include "shard/transaction/holdings.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {

enum class IfPaused;

// Of one transaction on one shard: every version that it writes of a document, with its index keys
// and its change event.
inline constexpr std::size_t kMaxTransactionBytes = std::size_t{512} << 20;

// What a query reads: one state of all collections. It may outlive the transaction that it is from.
struct QueryState {
  Snapshot snapshot;
  bool in_transaction = false;
  // A transaction's own definitions of the collections that it writes.
  std::vector<std::shared_ptr<const Collection>> definitions;

  ReadView view(const Engine& engine, const Namespace& name) const;
};

// Throws Error(SnapshotUnavailable) unless a request that is routed by `now` finds the right
// documents in the state that `then` describes.
void require_same_placement(const CatalogEntry& then, const CatalogEntry& now,
                            const Namespace& name);

// An open transaction on a primary: its snapshot, its changes and its locks. Nothing of it is in
// the log until it ends, so destroying it aborts it. One task at a time uses it.
class Transaction {
 public:
  // The snapshot's time must be final.
  Transaction(Engine& engine, const TransactionId& id, replication::Term term, Snapshot snapshot);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  replication::Term term() const { return term_; }
  bool wrote() const;
  // With its changes so far, and none that it makes later.
  Snapshot snapshot() const;
  QueryState query_state() const;
  // Before its first write: its changes then count towards `total`, which must outlive it.
  void count_memory_in(std::atomic<std::size_t>& total, std::size_t limit_bytes);
  // Its session as the client knows it, for change events, where that is not just id.session.
  bool has_lsid() const { return !lsid_.empty(); }
  void set_lsid(DocumentView lsid) { lsid_ = Document(lsid); }
  // Runs when it is destroyed.
  void at_end(std::function<void()> action) { end_actions_.push_back(std::move(action)); }

  // For Writer.
  // The entry to write by. From then on the collection's indexes and owner do not change.
  const CatalogEntry& open(const Namespace& name);
  bool has_created(const Namespace& name) const;
  std::shared_ptr<const Collection> define(Collection collection);  // One that it creates.
  bool read(std::string_view key, std::string& value) const;
  // Throws Error(WriteConflict) if a key with this prefix has been added since the snapshot.
  void lock_prefix(std::string_view prefix);
  // False, at once, where locking the key would be a conflict.
  bool try_lock(std::string_view key);
  // Takes a step's changes, and locks its keys. Throws Error(WriteConflict) if another has one of
  // those or has changed it since the snapshot, and Error(TransactionTooLarge). After that, abort.
  void add(SealedWriteSet step, std::span<const std::string> locked_keys);

  // Each ends it, and returns what to wait for. If one throws, nothing will be committed.
  // With `participants`, the write set is also the decision for those shards.
  Stamp commit(std::optional<DocumentView> participants = {});
  Stamp prepare(DocumentView coordinator, std::int64_t coordinator_term);

 private:
  struct OpenName {
    Namespace name;
    CatalogEntry entry;
    ClusterTime changed_at;  // Of the applied entry that it was made from.
    bool created = false;
  };
  struct Run;

  void enter(const Namespace& name);
  CatalogEntry adapt(const Namespace& name, const CatalogEntry& now) const;
  void lock(std::string_view key);
  bool has_changed(std::string_view locked_key) const;
  CommitTimes log_steps(WriteSetBuilder& last, IfPaused if_paused);
  Stamp log_last(SealedWriteSet last, bool visible_to_writers, IfPaused if_paused);

  Engine& engine_;
  TransactionId id_;
  Document lsid_;
  replication::Term term_;
  Snapshot snapshot_;
  std::unique_ptr<Holdings> holdings_;
  std::list<OpenName> names_;
  std::vector<std::function<void()>> end_actions_;

  std::shared_ptr<std::deque<Buffer>> steps_;
  std::size_t bytes_ = 0;
  std::optional<query::MemoryAccount> memory_;
  query::MemoryClaim claim_;
  // The steps' changes from the oldest to the newest, each run more than twice the size of the
  // next. So a read looks in few, and a change is merged few times.
  std::vector<std::shared_ptr<const Overlay>> runs_;
};

// Ends a transaction that is prepared on this primary, if it still is. Returns what to wait for.
Stamp decide_prepared(Engine& engine, const TransactionId& id,
                      std::optional<ClusterTime> commit_time);

}  // namespace ostraca::shard
