#pragma once

#include <span>

#include "router/fresh_time.h"
#include "server/commands/context.h"

namespace ostraca::router {

// The router's part in one transaction: its time, and which shards have joined and written. The
// protocol is in server/cluster/transaction_messages.h. Nothing here is needed to recover it.
// Threading: one task at a time.
class Transaction {
 public:
  enum class State { kOpen, kCommitting, kCommitted, kAborted };

  // With `at`, it reads at that time. Otherwise it learns a fresh one when it first needs a shard.
  Transaction(TransactionId id, TimeRounds& rounds, std::optional<ClusterTime> at = {})
      : id_(id), rounds_(rounds), fixed_time_(at) {}

  const TransactionId& id() const { return id_; }
  State state() const { return state_; }
  // Throws Error(NoSuchTransaction) or Error(TransactionCommitted).
  void require_open() const;

  // The time that it reads at. That can still rise until a shard has joined.
  ClusterTime time();
  bool has_time() const { return fixed_time_ || fresh_; }

  // Makes a command a statement for that shard, which thereby joins. Its reply must go to note().
  void address(cluster::ReplicaSetClient& shard, Route& route, Builder& fields);
  // It may turn the reply into an error.
  void note(const cluster::ReplicaSetClient& shard, cluster::RemoteReply& reply);

  // Runs a client's statement. If it is the first, and a shard cannot serve the time, nothing has
  // been shown yet, so it runs again at a new time.
  void run_statement(FunctionRef<void()> statement);
  Document recovery_token() const;

  // These give the reply of the shard that decides, or an empty success if none has to. A commit
  // may be repeated, and must be if its error is retryable. `write_concern` may be missing.
  cluster::RemoteReply commit(Value write_concern);
  cluster::RemoteReply abort(Value write_concern);
  // Aborts it if it is open. It never throws and waits only briefly: a shard that does not hear of
  // it ends its part at the lifetime limit.
  void abandon();

 private:
  struct Participant {
    cluster::ReplicaSetClient* shard = nullptr;
    std::optional<std::int64_t> term;  // Set once it has answered.
    bool wrote = false;
  };
  using Shards = std::vector<cluster::ReplicaSetClient*>;

  ClusterTime time_for(cluster::ReplicaSetClient& shard);
  void start_over();
  Shards shards_that(bool wrote) const;
  Shards all_shards() const;
  cluster::RemoteReply send_commit(Value write_concern);

  TransactionId id_;
  TimeRounds& rounds_;
  std::optional<ClusterTime> fixed_time_;
  std::shared_ptr<const FreshTime> fresh_;
  std::vector<Participant> participants_;
  Shards left_behind_;                                // They joined an earlier attempt only.
  cluster::ReplicaSetClient* coordinator_ = nullptr;  // The first that wrote.
  State state_ = State::kOpen;
  std::int32_t attempt_ = 0;
  bool shown_ = false;  // A statement has ended, so the client may know of the snapshot.
};

// Sends commitTransaction or abortTransaction to all at once. Gives the first failure, if there is
// one, or else any reply.
cluster::RemoteReply end_on(std::span<cluster::ReplicaSetClient* const> shards,
                            std::string_view command, const TransactionId& id, Value write_concern);
// Sends abortTransaction, and waits for a moment at most. It never throws.
void abandon_on(std::span<cluster::ReplicaSetClient* const> shards, const TransactionId& id);
// Sends CoordinateCommit.
cluster::RemoteReply coordinate(cluster::ReplicaSetClient& coordinator,
                                std::span<cluster::ReplicaSetClient* const> others,
                                const TransactionId& id, Value write_concern);

}  // namespace ostraca::router
