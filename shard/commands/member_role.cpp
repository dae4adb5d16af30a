#include "shard/commands/member_role.h"

#include "shard/commands/settings.h"
#include "shard/commands/transactions.h"
#include "shard/transaction/engine.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {

using replication::MemberState;

MemberRole::MemberRole(Engine& engine, Settings& settings, bool lone)
    : engine_(engine), settings_(settings), lone_(lone), data_(engine) {}

Node::Description MemberRole::describe(bool remote_handshake) {
  Description description{.writable = engine_.replica().state() == MemberState::kPrimary};
  // A driver that is told of a replica set goes to the addresses that the set names, which lead
  // nowhere from behind a port mapping. One that first sees no set keeps to its own address.
  description.provisional = lone_ && remote_handshake;
  if (description.provisional) return description;
  Builder fields;
  engine_.replica().describe(fields);
  description.fields = fields.finish();
  return description;
}

void MemberRole::admit(Context& context, Access access) {
  if (context.transaction) context.secondary_ok = false;
  if (access == Access::kRead) {
    admit_read(context);
  } else {
    // A write that finds nothing to do has only read, so it needs the lease as well.
    engine_.confirm_primary();
    settings_.apply(context);
  }
  if (const std::optional<ClusterTime> after = context.read_concern.after) {
    if (*after > engine_.clock().latest()) {
      fail(ErrorCode::kInvalidOptions, "afterClusterTime must not be above the cluster's time");
    }
    engine_.catch_up_to(*after);
  }
  if (context.transaction && !context.transaction->ends) admit_statement(engine_, context);
}

void MemberRole::admit_read(Context& context) {
  const MemberState state = engine_.replica().state();
  if (state != MemberState::kPrimary && state != MemberState::kSecondary) {
    fail(ErrorCode::kNotPrimaryOrSecondary, "node is not in primary or secondary state");
  }
  const bool linearizable = context.read_concern.level == ReadConcern::Level::kLinearizable;
  if (state == MemberState::kSecondary && !context.secondary_ok) {
    fail(ErrorCode::kNotPrimaryNoSecondaryOk, "not primary and secondaryOk=false");
  }
  if (!context.secondary_ok || linearizable) engine_.confirm_primary();

  const Stamp unawaited = std::exchange(context.connection.unawaited_write, {});
  if (unawaited.term == engine_.sequencer().term()) engine_.wait(unawaited);
}

void MemberRole::conclude(Context& context, Access access) {
  if (context.transaction_hold) return conclude_statement(context);
  if (access == Access::kRead) return;
  if (!context.wants_reply) {
    if (context.last_write.term != 0) context.connection.unawaited_write = context.last_write;
    return;
  }
  const WriteConcern& concern = context.write_concern;
  try {
    const net::TimeLimit limit(concern.timeout ? net::Clock::now() + *concern.timeout : net::kNever,
                               ErrorCode::kWriteConcernTimeout);
    engine_.wait(context.last_write);
    engine_.replica().wait_for_members(concern.members, net::kNever);
  } catch (const Error& error) {
    if (is_retryable(error.code())) throw;
    context.write_concern_error = error;
    if (error.code() != ErrorCode::kWriteConcernTimeout) return;
    context.write_concern_error.emplace(error.code(), "waiting for replication timed out",
                                        Document{{"errInfo", Document{{"wtimeout", true}}}});
  }
}

ClusterTime MemberRole::operation_time() { return engine_.sequencer().applied_time(); }

}  // namespace ostraca::shard
