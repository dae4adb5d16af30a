#pragma once

#include <mutex>
#include <set>

#include "server/cluster/shard_registry.h"
#include "server/cluster/transaction_messages.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {

// A primary's talk with other shards about transactions: it runs two-phase commits, and sees to
// those that a crash or a lost message has left half done. Thread-safe; call it from fibers.
class Coordinator {
 public:
  Coordinator(Engine& engine, net::Loop& loop);

  // Returns once every participant has applied the commit.
  void commit(Context& context, const cluster::CoordinateCommit& request);

  // The primary's duty. It also ends the transactions that outlive their limit or the term.
  void run();

 private:
  using Shards = std::vector<cluster::ShardEntry>;

  std::vector<cluster::RemoteReply> ask_all(const Shards& shards, DocumentView request,
                                            DocumentView extra = {});
  void decide(TransactionTable::Checkout& checkout, const cluster::CoordinateCommit& request);
  void announce_abort(const cluster::CoordinateCommit& request);
  // Returns a participant's write concern error, if there is one.
  std::optional<Error> announce_commit(const LoggedTransaction& decided, DocumentView extra = {});
  void resolve(const LoggedTransaction& prepared);

  void tend(net::TaskGroup& errands, std::set<TransactionId>& running);
  void log_leftovers();

  Engine& engine_;
  net::Loop& loop_;
  cluster::ShardRegistry shards_;

  std::mutex mutex_;
  std::set<TransactionId> announced_;  // Their decisions may be forgotten.

  net::TaskGroup aborts_;
};

}  // namespace ostraca::shard
