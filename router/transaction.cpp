#include "router/transaction.h"

#include <algorithm>

#include "server/cluster/transaction_messages.h"
#include "server/commands/transaction_commands.h"
#include "server/log.h"

namespace ostraca::router {
namespace {

using cluster::RemoteCommand;
using cluster::RemoteReply;
using cluster::ReplicaSetClient;

constexpr std::string_view kCommit = "commitTransaction";
constexpr std::string_view kAbort = "abortTransaction";
constexpr std::int32_t kMaxAttempts = 10;
constexpr std::chrono::milliseconds kAbandonPatience{500};

void add_id(Builder& out, const TransactionId& id) {
  out.open_document("lsid").add("id", id.session).close();
  out.add("txnNumber", static_cast<std::int64_t>(id.number)).add("autocommit", false);
}

Document ending(std::string_view command, const TransactionId& id, Value write_concern) {
  Builder out;
  add_id(out.add(command, 1), id);
  return out.add("writeConcern", write_concern).add("$db", "admin").finish();
}

// To a driver, a shard without a primary must look like any other that may soon be back.
Error as_retryable(const Error& error) {
  if (error.code() != ErrorCode::kFailedToSatisfyReadPreference) return error;
  return {ErrorCode::kHostUnreachable, error.what()};
}

RemoteReply await(RemoteCommand& command) {
  RemoteReply reply = command.wait();
  if (reply.error) reply.error = as_retryable(*reply.error);
  return reply;
}

// Sends an ending, and does not wait.
void tell(std::span<ReplicaSetClient* const> shards, std::string_view command,
          const TransactionId& id) {
  for (ReplicaSetClient* shard : shards) {
    const Document request = ending(command, id, {});
    const RemoteCommand unawaited(*shard, {.body = request});
  }
}

cluster::ShardEntry entry_of(const ReplicaSetClient& shard) {
  return {shard.name(), shard.connection_string().to_string()};
}

bool is_snapshot_error(ErrorCode code) {
  return code == ErrorCode::kSnapshotUnavailable || code == ErrorCode::kSnapshotTooOld;
}

}  // namespace

RemoteReply end_on(std::span<ReplicaSetClient* const> shards, std::string_view command,
                   const TransactionId& id, Value write_concern) {
  const Document request = ending(command, id, write_concern);
  std::vector<RemoteCommand> sent;
  sent.reserve(shards.size());
  for (ReplicaSetClient* shard : shards) {
    sent.emplace_back(*shard, cluster::RemoteRequest{.body = request});
  }
  RemoteReply kept;
  for (RemoteCommand& one : sent) {
    RemoteReply reply = await(one);
    if (!kept.error && !kept.write_concern_error) kept = std::move(reply);
  }
  return kept;
}

void abandon_on(std::span<ReplicaSetClient* const> shards, const TransactionId& id) {
  try {
    const net::TimeLimit limit(net::Clock::now() + kAbandonPatience, ErrorCode::kExceededTimeLimit);
    end_on(shards, kAbort, id, {});
  } catch (const Error& error) {
    log::debug("An abort was not confirmed: {}", error.what());
  }
}

RemoteReply coordinate(ReplicaSetClient& coordinator, std::span<ReplicaSetClient* const> others,
                       const TransactionId& id, Value write_concern) {
  cluster::CoordinateCommit request{.id = id, .coordinator = entry_of(coordinator)};
  for (const ReplicaSetClient* other : others) request.participants.push_back(entry_of(*other));
  const Document body = request.encode();
  RemoteCommand command(coordinator,
                        {.body = body, .extra = Document{{"writeConcern", write_concern}}});
  return await(command);
}

void Transaction::require_open() const {
  const auto number = static_cast<std::int64_t>(id_.number);
  if (state_ == State::kAborted) {
    fail(ErrorCode::kNoSuchTransaction, "Transaction with {{ txnNumber: {} }} has been aborted.",
         number);
  }
  if (state_ != State::kOpen) {
    fail(ErrorCode::kTransactionCommitted,
         "Transaction with {{ txnNumber: {} }} has been committed.", number);
  }
}

ClusterTime Transaction::time() {
  if (!has_time()) fresh_ = rounds_.next();
  return fixed_time_ ? *fixed_time_ : fresh_->time;
}

ClusterTime Transaction::time_for(ReplicaSetClient& shard) {
  const ClusterTime chosen = time();
  if (fixed_time_ || fresh_->covers(shard)) return chosen;

  // It may have acknowledged writes above the time. Waiting for it here lets a new attempt succeed.
  ClusterTime own;
  try {
    own = rounds_.ask(shard);
  } catch (const Error& error) {
    throw as_retryable(error);
  }
  if (!participants_.empty()) {
    fail(ErrorCode::kSnapshotUnavailable, "{} did not answer when the transaction began",
         shard.name());
  }
  auto widened = std::make_shared<FreshTime>(*fresh_);
  widened->time = std::max(widened->time, own);
  widened->shards.push_back(&shard);
  fresh_ = std::move(widened);
  return fresh_->time;
}

void Transaction::address(ReplicaSetClient& shard, Route& route, Builder& fields) {
  require_open();
  route.read_at = time_for(shard);
  route.attempt = attempt_;
  auto participant = std::ranges::find(participants_, &shard, &Participant::shard);
  if (participant == participants_.end()) {
    participant = participants_.insert(participant, {&shard});
    std::erase(left_behind_, &shard);
  }
  add_id(fields, id_);
  fields.add("startTransaction", !participant->term.has_value());
}

void Transaction::note(const ReplicaSetClient& shard, RemoteReply& reply) {
  if (reply.error) reply.error = as_retryable(*reply.error);
  const auto state = cluster::ParticipantState::of_reply(reply.body);
  if (!state) return;
  Participant& participant = *std::ranges::find(participants_, &shard, &Participant::shard);
  if (participant.term.value_or(state->term) != state->term) {
    reply.error.emplace(ErrorCode::kNoSuchTransaction,
                        fmt::format("A failover on {} ended the transaction", shard.name()));
    return;
  }
  participant.term = state->term;
  participant.wrote = participant.wrote || state->wrote;
  if (participant.wrote && coordinator_ == nullptr) coordinator_ = participant.shard;
}

void Transaction::run_statement(FunctionRef<void()> statement) {
  while (true) {
    try {
      statement();
      shown_ = true;
      return;
    } catch (const Error& error) {
      if (shown_ || fixed_time_ || !is_snapshot_error(error.code()) || attempt_ >= kMaxAttempts) {
        throw;
      }
    }
    start_over();
  }
}

void Transaction::start_over() {
  // An abort now would be final. A shard that joins again discards its part by itself.
  left_behind_ = all_shards();
  participants_.clear();
  coordinator_ = nullptr;
  fresh_.reset();
  ++attempt_;
}

Document Transaction::recovery_token() const {
  return {{"recoveryShardId", coordinator_ != nullptr ? Value(coordinator_->name()) : Value()}};
}

Transaction::Shards Transaction::shards_that(bool wrote) const {
  Shards shards;
  for (const Participant& participant : participants_) {
    if (participant.wrote == wrote) shards.push_back(participant.shard);
  }
  return shards;
}

Transaction::Shards Transaction::all_shards() const {
  Shards shards = left_behind_;
  for (const Participant& participant : participants_) shards.push_back(participant.shard);
  return shards;
}

RemoteReply Transaction::commit(Value write_concern) {
  if (state_ == State::kAborted) require_open();
  // Only a write concern can make a second commit differ from the first.
  if (state_ == State::kCommitted && coordinator_ == nullptr) return {};
  const bool first_time = state_ == State::kOpen;
  if (first_time) {
    state_ = State::kCommitting;
    tell(left_behind_, kAbort, id_);
    // What they showed stays true whether or not they hear of the commit.
    if (coordinator_ != nullptr) tell(shards_that(false), kCommit, id_);
  }
  RemoteReply reply = send_commit(write_concern);
  if (!reply.error) {
    state_ = State::kCommitted;
  } else if (is_transient_in_transaction(reply.error->code()) && state_ != State::kCommitted) {
    state_ = State::kAborted;
    abandon_on(all_shards(), id_);
  }
  return reply;
}

RemoteReply Transaction::send_commit(Value write_concern) {
  if (coordinator_ == nullptr) return end_on(shards_that(false), kCommit, id_, write_concern);
  Shards others = shards_that(true);
  if (others.size() == 1) return end_on(others, kCommit, id_, write_concern);
  std::erase(others, coordinator_);
  return coordinate(*coordinator_, others, id_, write_concern);
}

RemoteReply Transaction::abort(Value write_concern) {
  if (state_ == State::kAborted || state_ == State::kCommitted) require_open();
  // After a commit of unknown outcome, only the shards know which of the two came first.
  if (state_ == State::kOpen) state_ = State::kAborted;
  tell(std::exchange(left_behind_, {}), kAbort, id_);
  return end_on(all_shards(), kAbort, id_, write_concern);
}

void Transaction::abandon() {
  if (state_ != State::kOpen) return;
  state_ = State::kAborted;
  abandon_on(all_shards(), id_);
}

}  // namespace ostraca::router
