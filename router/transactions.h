#pragma once

#include <atomic>
#include <map>

#include "router/transaction.h"
#include "server/cluster/routing_cache.h"
#include "server/commands/transaction_commands.h"

namespace ostraca {
class SessionSet;
}

namespace ostraca::router {

// The latest transaction of each session that uses this router. Thread-safe; call it from fibers.
class Transactions final : public TransactionService {
 public:
  Transactions(Server& server, cluster::RoutingCache& cache, cluster::ShardRegistry& shards);

  // Node::admit() and Node::conclude() for a command of a transaction. In between, the command has
  // its session to itself. A failed statement aborts the transaction everywhere.
  void admit(Context& context);
  void conclude(Context& context);

  // For a retryable write: its session's earlier transaction ends, even on shards that the write
  // does not reach. Throws Error(TransactionTooOld) if the session is past its number.
  void admit_retryable_write(const Context& context) {
    if (in_use_.load(std::memory_order_relaxed)) supersede({*context.session, *context.txn_number});
  }

  Document commit(Context& context, const Arguments& args) override;
  Document abort(Context& context, const Arguments& args) override;

  // Runs `work` in a transaction of the router's own, and commits that if it returns true. After a
  // transient error it all runs again. If this throws a retryable error, the outcome is unknown.
  void run_internal(Context& context, FunctionRef<bool(Transaction&)> work);

  void end_sessions(const SessionSet& sessions);
  void forget_idle_sessions();

  struct Session;

 private:
  std::shared_ptr<Session> find_session(const Uuid& id, bool create);
  void begin(Session& session, const Context& context);
  void supersede(const TransactionId& write);
  void close_cursors(Session& session);
  cluster::RemoteReply recover_commit(const Context& context, const Arguments& args);
  TransactionId borrow_id();

  Server& server_;
  cluster::RoutingCache& cache_;
  cluster::ShardRegistry& shards_;
  TimeRounds rounds_;

  std::atomic<bool> in_use_ = false;  // There are sessions.
  std::mutex mutex_;
  std::map<Uuid, std::shared_ptr<Session>> sessions_;
  // Shards remember each session for a while, so the router's own are used again.
  std::vector<TransactionId> spare_ids_;
};

// The transaction of an admitted command, or null if it is in none.
Transaction* transaction_of(const Context& context);

// For a cursor, which needs shards again during later commands.
class TransactionLink {
 public:
  explicit TransactionLink(const Context& context);

  explicit operator bool() const { return session_ != nullptr; }
  // Null if the cursor is in no transaction. Throws unless the running command is in the same one.
  Transaction* get() const;

 private:
  std::shared_ptr<Transactions::Session> session_;
  TxnNumber number_{};
};

// Transaction::run_statement() if the command is in a transaction; otherwise just runs it.
void run_statement(Context& context, FunctionRef<void()> statement);

}  // namespace ostraca::router
