#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "shard/replication/committed_log.h"
#include "shard/transaction/engine.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {

// Where some whole write sets lie in the log: a plain one, or steps of a transaction.
struct Place {
  replication::Index entry = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
};

// The same, in memory.
struct Piece {
  std::shared_ptr<const Buffer> owner;
  std::string_view write_sets;
};

// The value of a write set's kEvents, or nothing.
std::string_view find_events(std::string_view items);

// Events that took effect together.
struct Commit {
  ClusterTime time;
  ClusterTime logged_at;  // The time of the write set that committed them.
  std::optional<TransactionId> transaction;
  std::vector<Place> pieces;
};

// Reads a member's log, and gives the commits that have events in the order of their times, which
// is not the log's. Whatever reads the log may suspend, and throws Error(ChangeStreamHistoryLost)
// if that part is gone.
class History {
 public:
  // It has every commit at or above `start`, and perhaps some just below.
  History(Engine& engine, ClusterTime start);

  // Reads a bounded further part of the log.
  void scan();
  // Whether the last scan() left some of it unread.
  bool is_behind() const { return is_behind_; }
  // Every commit at or below this has been scanned.
  ClusterTime closed_time() const { return closed_; }
  // The next of those.
  std::optional<Commit> take();

  Piece load(const Place& place);

 private:
  using Entries = std::vector<replication::Entry>;

  // A transaction whose end has not been scanned.
  struct Unfinished {
    std::uint64_t term = 0;
    bool is_prepared = false;
    std::vector<Place> pieces;
  };

  Entries read(replication::Index first, std::size_t max_bytes) const;
  std::optional<ClusterTime> first_time_from(replication::Index first,
                                             replication::Index last) const;
  replication::Index find_entry(ClusterTime time) const;
  void scan_entry(const replication::Entry& entry);
  void scan_transaction_item(const replication::Entry& entry, const Item& item, ClusterTime time);
  void scan_commit(const TransactionId& id, const CommitTimes& times, ClusterTime logged_at);
  std::vector<Place> find_earlier_steps(const TransactionId& id, ClusterTime first,
                                        ClusterTime last) const;

  Engine& engine_;
  replication::CommittedLog& log_;
  replication::CommittedLog::Subscription subscription_;

  ClusterTime start_;
  std::optional<ClusterTime> first_scanned_;
  replication::Index next_ = 0;
  bool is_behind_ = true;
  ClusterTime closed_by_log_;  // What the scanned entries alone allow.
  ClusterTime closed_;
  // By time, and then in the log's order. They hold no bytes, since a transaction that stays
  // undecided keeps all later commits waiting here.
  std::multimap<ClusterTime, Commit> waiting_;
  std::map<TransactionId, Unfinished> unfinished_;
  std::set<TransactionId> begun_earlier_;  // Committed, with steps before the first scanned.
  Entries scanned_;
  Entries reread_;
};

}  // namespace ostraca::shard
