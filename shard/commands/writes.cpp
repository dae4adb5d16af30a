#include "shard/commands/writes.h"

#include "server/commands/query.h"
#include "server/commands/transaction_commands.h"
#include "server/server.h"
#include "shard/commands/insertion.h"
#include "shard/commands/modification.h"
#include "shard/commands/storable.h"

namespace ostraca::shard {
namespace {

// Notes a statement's failure, and says whether the batch goes on.
bool note_failure(WriteCommand& command, std::size_t index, const Error& error,
                  WriteResult& result) {
  if (is_retryable(error.code())) throw Error(error);
  net::check_interrupt();
  const bool rerouted = needs_rerouting(error.code());
  const bool in_transaction = command.context.transaction.has_value();
  if (in_transaction && !rerouted && is_transient_in_transaction(error.code())) throw Error(error);
  if (in_transaction) command.context.failure = error.code();
  result.failures.push_back({index, error});
  return !command.request.ordered && !rerouted && !in_transaction;
}

WriteResult run_inserts(WriteCommand& command) {
  WriteResult result;
  for (std::size_t next = 0; next < command.request.size(); ++next) {
    const std::size_t first = next;
    try {
      insert_from(command, next);
      result.count += static_cast<std::int64_t>(next - first);
    } catch (const Error& error) {
      result.count += static_cast<std::int64_t>(next - first);
      if (!note_failure(command, next, error, result)) break;
    }
  }
  return result;
}

StatementResult repeat(const Outcome& outcome) {
  StatementResult repeated{outcome.count, outcome.modified, OwnedValue(outcome.upserted_id)};
  if (outcome.document.is_document()) repeated.document.emplace(outcome.document.as_document());
  return repeated;
}

void add(WriteResult& result, std::size_t index, StatementResult statement) {
  result.count += statement.count;
  result.modified += statement.modified;
  result.document = std::move(statement.document);
  result.moved = std::move(statement.moved);
  if (statement.upserted_id.get().is_missing()) return;
  result.upserts.push_back({index, std::move(statement.upserted_id)});
}

void run_statement(WriteCommand& command, std::size_t index, query::Environment& environment,
                   StatementResult& done, WriteResult& result) {
  const bool probing = command.context.route && command.context.route->probe;
  if (const std::optional<Outcome> outcome = command.earlier_outcome(index)) {
    done = repeat(*outcome);
    if (probing) result.probe = WriteResult::Probe::kDone;
    return;
  }
  apply_collation(environment, command.request.statements[index].collation,
                  command.writer.engine().catalog().default_collator(command.request.collection));
  Modification modification(command, index, environment);
  if (!probing) return modification.run(done);
  const std::optional<std::string> sort_key = modification.probe();
  result.probe = sort_key ? WriteResult::Probe::kMatch : WriteResult::Probe::kNoMatch;
  result.probe_sort_key = sort_key.value_or("");
}

WriteResult run_statements(WriteCommand& command) {
  query::Environment environment;
  prepare_environment(environment, write_time(command.context, command.request),
                      command.request.variables, {});
  WriteResult result;
  const std::optional<Route>& route = command.context.route;
  const bool itemizes = command.request.itemize || (route && route->itemize);
  bool going_on = true;
  for (std::size_t index = 0; going_on && index < command.request.size(); ++index) {
    StatementResult done;
    try {
      run_statement(command, index, environment, done, result);
    } catch (const Error& error) {
      going_on = note_failure(command, index, error, result);
    }
    if (itemizes && done.count != 0) result.items.push_back({index, done.count, done.modified});
    add(result, index, std::move(done));
  }
  return result;
}

}  // namespace

WriteResult write(Engine& engine, Context& context, const WriteRequest& request) {
  // A new config primary acts on these records, and without one a freeze would never end.
  if (context.server.options().program == Program::kConfigServer &&
      request.collection.full() == "config.operations") {
    fail(ErrorCode::kIllegalOperation, "config.operations is read-only");
  }
  if (request.collection.collection() == kViewsCollection) {
    fail(ErrorCode::kInvalidNamespace, "{} is read-only", request.collection.full());
  }
  WriteCommand command(engine, context, request);
  return request.kind == WriteKind::kInsert ? run_inserts(command) : run_statements(command);
}

}  // namespace ostraca::shard
