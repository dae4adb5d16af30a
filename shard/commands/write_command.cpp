#include "shard/commands/write_command.h"

#include "server/fail_points.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {

WriteCommand::WriteCommand(Engine& engine, Context& context, const WriteRequest& request)
    : context(context),
      request(request),
      writer(engine, context.last_write, transaction_of(context)) {
  if (!context.txn_number) return;
  const std::size_t id_bytes = context.route ? context.route->statement_ids.size() : 0;
  if (id_bytes != 0 && id_bytes != request.size() * sizeof(StatementId)) {
    fail(ErrorCode::kInvalidLength, "There must be one statement id for each statement");
  }
  engine.transactions().abort_older({*context.session, *context.txn_number});
  session_.emplace(engine.outcomes(), *context.session, *context.txn_number, context.last_write);
  // What an earlier term stamped has been applied or lost before this one began.
  const Stamp earlier = session_->earlier_attempt();
  if (earlier.term == writer.term()) engine.wait(earlier);
  session_->refresh();
}

StatementId WriteCommand::id_of(std::size_t statement) const {
  if (!context.route || context.route->statement_ids.empty()) {
    return static_cast<StatementId>(statement);
  }
  return load<StatementId>(context.route->statement_ids.data() + statement * sizeof(StatementId));
}

std::optional<Outcome> WriteCommand::earlier_outcome(std::size_t statement) const {
  return session_ ? session_->find(id_of(statement)) : std::nullopt;
}

void WriteCommand::record(std::size_t statement, const Outcome& outcome) {
  if (!session_) return;
  fail_points::before_retryable_change(context);
  writer.record_outcomes(session_->encode(id_of(statement), outcome));
}

ClusterClock* WriteCommand::timestamp_clock() {
  return request.keep_empty_timestamps ? nullptr : &writer.engine().clock();
}

}  // namespace ostraca::shard
