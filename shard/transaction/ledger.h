#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "server/commands/context.h"
#include "shard/storage/undecided.h"
#include "shard/transaction/holdings.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {

// The value of a kPrepare item.
struct Preparation {
  DocumentView coordinator;  // An encoded cluster::ShardEntry.
  std::int64_t coordinator_term = 0;
  std::vector<std::string_view> names;  // Of the collections that it writes.

  Document encode() const;
  static Preparation decode(DocumentView stored);
};

// What the applied log says of one transaction. Only the applier changes it, and only until it is
// prepared or decided.
struct LoggedTransaction : Undecided {
  enum class Stage {
    kSteps,     // Some of its steps have come.
    kPrepared,  // `details` is a Preparation.
    kDecided,   // Committed here, as coordinator. `details` lists the other participants.
  };

  TransactionId id;
  Stage stage = Stage::kSteps;
  std::uint64_t term = 0;  // In which its steps were logged.
  ClusterTime first_steps;
  std::vector<std::string_view> pieces;  // Runs of steps.
  ClusterTime committed_at;
  DocumentView details;
  net::Deadline since = net::Clock::now();

  // Each is a time and an item, and holds the bytes that the views above refer to.
  std::vector<Buffer> rows;
  std::size_t saved_rows = 0;
};

// The transactions that the log has begun and not finished with, the same on every member. They are
// served from memory, and saved with each flush of the store. On a primary it also keeps their
// locks. Thread-safe.
class Ledger {
 public:
  using Stage = LoggedTransaction::Stage;
  using Entry = std::shared_ptr<const LoggedTransaction>;

  Ledger(LockTable& locks, MultiWriteGate& gate) : locks_(locks), gate_(gate) {}

  // Null unless it is at that stage.
  Entry find(const TransactionId& id, Stage stage) const;
  std::vector<Entry> list(Stage stage) const;
  // The ids and terms of those at Stage::kSteps.
  std::vector<std::pair<TransactionId, std::uint64_t>> list_unfinished() const;
  bool empty() const;
  ClusterTime newest_shared_commit() const { return ClusterTime::from_bits(newest_shared_commit_); }

  // Keeps them until release(), or until that term's leadership ends.
  void hold(const TransactionId& id, std::uint64_t term, std::unique_ptr<Holdings> holdings);
  void release(const TransactionId& id);

  // For the applier.
  static bool takes(ItemKind kind) { return kind >= ItemKind::kSteps && kind <= ItemKind::kForget; }
  // Returns the transaction that the item commits or aborts, if there is one.
  std::shared_ptr<LoggedTransaction> apply(const Item& item, ClusterTime time);
  // The prepared ones. It is null if there are none, and the same object until they change.
  std::shared_ptr<const UndecidedList> undecided();
  void load(const Snapshot& snapshot, ClusterTime time);
  // Gives the rows that changed since the last call.
  void save(FunctionRef<void(const Change&)> write);
  // Takes back the locks of the prepared transactions.
  void start_leading(std::uint64_t term);
  void stop_leading();

 private:
  using Entries = std::map<TransactionId, std::shared_ptr<LoggedTransaction>>;

  // All of these need the mutex.
  void add(const TransactionId& id, const Item& item, ClusterTime time);
  std::shared_ptr<LoggedTransaction> remove(Entries::iterator entry);
  void note_shared_commit(ClusterTime time);

  LockTable& locks_;
  MultiWriteGate& gate_;
  std::atomic<std::uint64_t> newest_shared_commit_ = 0;

  mutable std::mutex mutex_;
  Entries entries_;
  std::vector<std::string> stale_rows_;  // Saved, and yet to be erased.
  std::optional<std::shared_ptr<const UndecidedList>> undecided_;
  std::uint64_t term_ = 0;
  std::map<TransactionId, std::unique_ptr<Holdings>> held_;
};

}  // namespace ostraca::shard
