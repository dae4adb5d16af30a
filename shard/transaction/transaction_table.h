#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/commands/api_parameters.h"
#include "server/net/sync.h"
#include "shard/transaction/key_holds.h"
#include "shard/transaction/transaction.h"

namespace ostraca {
struct NodeMemory;
}

namespace ostraca::shard {

// Each session's latest transaction, on a primary and for one term. What must outlast the term is
// in the log: the Ledger has the prepared ones, and the OutcomeTable the committed. Thread-safe.
class TransactionTable {
  struct Session;

 public:
  enum class State { kOpen, kPrepared, kCommitted, kAborted };

  explicit TransactionTable(Engine& engine);
  ~TransactionTable();

  // A transaction in use by one command, on one task; another that wants it waits. Destroying this
  // aborts an open transaction, unless keep() was called.
  class Checkout final : public TransactionHold {
   public:
    Checkout(TransactionTable& table, Session& session) : table_(table), session_(session) {}
    ~Checkout() override;
    Checkout(const Checkout&) = delete;
    Checkout& operator=(const Checkout&) = delete;

    State state() const;
    Transaction& transaction();  // While it is open.
    Stamp stamp() const;         // Of its prepare or commit, if this term made that.
    // Throws Error(NoSuchTransaction) or Error(TransactionCommitted), as its state is.
    [[noreturn]] void fail_not_open() const;

    void keep() { keep_ = true; }
    void abort(std::string reason);
    // After a prepare or a commit.
    void finish(State state, Stamp stamp);

   private:
    TransactionTable& table_;
    Session& session_;
    bool keep_ = false;
  };

  struct Start {
    std::optional<ClusterTime> time;  // By default the latest.
    net::Duration lifetime;
    // From a router: a higher one starts the transaction over, and the same one goes on with it.
    std::optional<std::int32_t> attempt;
    ApiParameters api;
    std::int64_t max_open = INT64_MAX;
    NodeMemory* memory = nullptr;
  };

  // Each throws Error(NotWritablePrimary), or Error(TransactionTooOld) if the session has moved on.
  // For statements. These two throw unless the transaction is open.
  std::unique_ptr<Checkout> start(const TransactionId& id, const Start& start);
  std::unique_ptr<Checkout> resume(const TransactionId& id);
  // For a prepare or a commit, in whatever state it is. Only the caller can abort it now, and it
  // can never be started again.
  std::unique_ptr<Checkout> end(const TransactionId& id);
  // The same, but first aborts it if it is open, interrupting a statement that is running.
  std::unique_ptr<Checkout> abort(const TransactionId& id, std::string_view reason);

  // Each aborts the open transactions that match, or has their running statements do so.
  void abort_older(const TransactionId& retryable_write);
  void abort_sessions(FunctionRef<bool(const Uuid&)> matches, std::string_view reason);
  void abort_writers(const Namespace& name, std::string_view reason);
  // Those past their lifetime or of another term. Returns whether any session is left.
  bool sweep();

  struct Census {
    std::vector<TransactionId> idle;  // Open, and between two statements.
    std::int64_t active = 0;
    // Since the process started. One that was prepared here does not count as committed too.
    std::int64_t started = 0;
    std::int64_t committed = 0;
    std::int64_t prepared = 0;
  };
  Census census() const;

  bool is_open(const TransactionId& id) const;
  // Empty unless it is open.
  std::optional<ApiParameters> api_parameters(const TransactionId& id) const;
  // Returns once a transaction has been checked out since the table was last empty.
  void wait_for_use() { used_.take(); }

  KeyHolds& key_holds() { return key_holds_; }

 private:
  using Lock = std::unique_lock<std::mutex>;
  // Destroyed after the mutex is released: declare it before the lock.
  using Ended = std::vector<std::unique_ptr<Transaction>>;

  // These need the mutex.
  Session& wait_for_turn(Lock& lock, const TransactionId& id, Ended& ended,
                         std::string_view abort_reason = {});
  void recall(Session& session, const TransactionId& id);
  void doom(Session& session, std::string_view reason, Ended& ended);
  std::unique_ptr<Checkout> check_out(Session& session);

  std::unique_ptr<Checkout> take(const TransactionId& id, bool ending,
                                 std::string_view abort_reason);

  Engine& engine_;
  KeyHolds key_holds_;  // Outlives the transactions.
  std::atomic<std::int64_t> open_ = 0;
  net::Event used_;
  std::atomic<bool> in_use_ = false;  // There are sessions.

  mutable std::mutex mutex_;
  net::Condition checked_in_;
  std::map<Uuid, std::unique_ptr<Session>> sessions_;
  Census totals_;
};

// The open transaction of a statement that a member has admitted; null outside one.
Transaction* transaction_of(const Context& context);

}  // namespace ostraca::shard
