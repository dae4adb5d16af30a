#include "server/commands/dispatcher.h"

#include "proto/limits.h"
#include "server/auth/caller.h"
#include "server/auth/clearance.h"
#include "server/commands/arguments_check.h"
#include "server/commands/raw_buckets.h"
#include "server/commands/refused_commands.h"
#include "server/commands/transaction_commands.h"
#include "server/fail_points.h"
#include "server/log.h"
#include "server/monitoring/monitoring.h"
#include "server/net/task_tag.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca {
namespace {

constexpr ErrorCode kMissingDatabase{40571};
constexpr ErrorCode kTxnNumberNotAllowed{50768};
constexpr std::size_t kTrailerBytes = 160;

bool is_write(Access access) {
  return access == Access::kWrite || access == Access::kRetryableWrite;
}

// The rules that tie the generic fields to the row.
void check_use(const CommandTable::Row& row, Context& context, const Envelope& envelope,
               Value subject) {
  const std::string_view database = envelope.database;
  if (database.data() == nullptr) fail(kMissingDatabase, "OP_MSG requests require a $db argument");
  require_valid_database_name(database);
  if (row.privilege.action == Action::kInternal && !context.connection.multiplexed &&
      context.server.options().program == Program::kRouter) {
    refuse_command(row.name);
  }
  if (context.txn_number && !context.session) {
    fail(ErrorCode::kInvalidOptions, "Transaction number requires a session ID");
  }
  read_transaction_fields(row, envelope, subject, context);
  if (row.privilege.is_admin_only() && database != "admin") {
    fail(ErrorCode::kUnauthorized, "{} may only be run against the admin database.", row.name);
  }
  if (context.transaction) return;
  if (context.txn_number && row.access != Access::kRetryableWrite) {
    fail(kTxnNumberNotAllowed, "txnNumber may only be provided for retryable writes, not for {}",
         row.name);
  }
  if (row.access == Access::kWrite && ends_transaction(row.name)) {
    fail(ErrorCode::kCommandFailed, "{} must be run within a transaction", row.name);
  }
  if (is_write(row.access) && context.read_concern.level != ReadConcern::Level::kLocal) {
    fail(ErrorCode::kInvalidOptions, "{} takes only the read concern level local", row.name);
  }
}

Document run_admitted(const CommandTable::Row& row, Context& context, const Arguments& args) {
  if (row.access == Access::kNone && !context.transaction) return row.run(context, args);
  Node& node = context.server.node();
  node.admit(context, row.access);
  Document body;
  try {
    body = names_raw_buckets(args.subject()) ? run_on_raw_buckets(row, context, args)
                                             : row.run(context, args);
  } catch (const Error& error) {
    context.failure = error.code();
    // An error may rest on writes that are not committed yet, as a duplicate key does.
    node.conclude(context, row.access);
    // "Not primary" promises that nothing was done, and so that any write may be sent again.
    if (error.code() == ErrorCode::kNotWritablePrimary && context.last_write.term != 0) {
      fail(ErrorCode::kInterruptedDueToReplStateChange,
           "The primary stepped down during the write");
    }
    throw;
  }
  node.conclude(context, row.access);
  return body;
}

void account(const Operation& operation, const Document* reply, const Error* error) {
  const net::Duration taken = net::Clock::now() - operation.began;
  Monitoring& monitoring = operation.context.server.monitoring();
  monitoring.usage.record(operation, taken);
  monitoring.profiler.observe(operation, taken, reply, error);
  if (operation.row.privilege.purpose != Purpose::kDefine || error != nullptr) return;
  const bool drops_database = operation.row.name == "dropDatabase";
  if (drops_database) monitoring.profiler.forget(operation.args.database());
  if (drops_database || operation.row.name == "drop") {
    monitoring.usage.forget(operation.args.database(), operation.collection());
  }
}

Document run_limited(const Operation& operation, Context& context,
                     std::optional<net::Duration> time_limit) {
  std::optional<SessionTable::Use> session;
  if (context.session) {
    // A router has admitted its own clients, and an operator must still be able to make room.
    const bool is_exempt = context.connection.multiplexed || operation.row.access == Access::kNone;
    const auto label = [&] {
      return auth::Caller(context.caller).label_session(operation.args["lsid"]);
    };
    using enum SessionTable::WhenFull;
    session.emplace(context.server.sessions(), *context.session, operation.began,
                    is_exempt ? kGoUnlisted : kRefuse, label);
  }
  const net::TimeLimit limit(time_limit ? fail_points::deadline_for(operation.began, *time_limit)
                                        : net::kNever);
  fail_points::before_command(context, operation.args);
  return run_admitted(operation.row, context, operation.args);
}

const CommandTable::Row& find_row(Context& context, DocumentView body) {
  const std::string_view name = body.front().name;
  if (const CommandTable::Row* row = context.server.commands().find(name)) return *row;
  // A client's tests may ask for a fault in a command that only MongoDB has.
  const Value database = body["$db"];
  fail_points::before_command(context,
                              Arguments(body, database.is_string() ? database.as_string() : ""));
  refuse_command(name);
}

Document run(Context& context, const wire::Message& request) {
  const CommandTable::Row& row = find_row(context, request.body);
  if (request.body.byte_size() > kMaxCommandBytes && !context.connection.multiplexed) {
    fail(ErrorCode::kBSONObjectTooLarge, "A command of {} bytes is over the limit of {}",
         request.body.byte_size(), kMaxCommandBytes);
  }
  context.wants_reply = (request.flags & wire::kMoreToCome) == 0;
  const bool is_guarded = context.server.options().access_control;
  const auth::Standing standing = is_guarded ? auth::identify(row, context) : auth::Standing::kNode;
  context.exhaust_allowed = (request.flags & wire::kExhaustAllowed) != 0 && context.wants_reply &&
                            !context.connection.multiplexed;
  Envelope envelope = check_arguments(row, request.body, request.sequences, context);
  if (request.header.op_code == wire::OpCode::kQuery) {
    if (row.privilege.purpose != Purpose::kConnect) {
      fail(ErrorCode::kUnsupportedOpQueryCommand, "Unsupported OP_QUERY command: {}", row.name);
    }
    envelope.database = request.legacy_database;
  }
  check_use(row, context, envelope, request.body.front().value);
  const Arguments args(request.body, envelope.database, request.sequences);
  std::optional<net::TaskTag> caller;
  if (is_guarded) {
    auth::authorize(standing, row, context, args);
    if (!context.caller.empty()) caller.emplace(context.caller.bytes());
  }
  const Operation operation(context.server.monitoring().operations, row, context, args,
                            request.header.request_id);
  Document body;
  try {
    body = run_limited(operation, context, envelope.time_limit);
  } catch (const Error& error) {
    account(operation, nullptr, &error);
    throw;
  }
  account(operation, &body, nullptr);
  return body;
}

Document make_trailer(Context& context, const Error* error) {
  static const Document signature{
      {"hash", Binary{std::string_view("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 20)}},
      {"keyId", std::int64_t{0}}};

  Builder out;
  out.reserve(kTrailerBytes);
  if (context.write_concern_error && !context.reply_fields.has("writeConcernError")) {
    context.write_concern_error->append_to(out.open_document("writeConcernError"));
    out.close();
  }
  if (error == nullptr) out.add("ok", 1.0);
  out.add_all(context.reply_fields);
  if (error == nullptr && context.write_concern_error) error = &*context.write_concern_error;
  if (error != nullptr && !context.reply_fields.has("errorLabels")) {
    const std::string_view label = error_label(context, error->code());
    if (!label.empty()) out.add("errorLabels", Array{label});
  }

  Server& server = context.server;
  const ClusterTime operation_time =
      context.operation_time ? *context.operation_time : server.node().operation_time();
  out.open_document("$clusterTime");
  out.add("clusterTime", std::max(server.clock().latest(), operation_time));
  out.add("signature", signature).close();
  return out.add("operationTime", operation_time).finish();
}

}  // namespace

Document Reply::joined() const { return Builder().add_all(body).add_all(trailer).finish(); }

Reply dispatch(Context& context, const wire::Message& request) {
  try {
    Document body = run(context, request);
    return {std::move(body), make_trailer(context, nullptr)};
  } catch (const Error& error) {
    return refuse(context, error);
  } catch (const std::exception& error) {
    log::error("{} failed: {}", request.body.front().name, error.what());
    return refuse(context, Error(ErrorCode::kInternalError, error.what()));
  }
}

Reply refuse(Context& context, const Error& error) {
  context.server.counters().add(error.code() == ErrorCode::kInternalError ? Count::kInternalErrors
                                                                          : Count::kErrors);
  context.next_command = {};
  context.next_owner = nullptr;
  Builder body;
  error.append_to(body.add("ok", 0.0));
  return {body.finish(), make_trailer(context, &error)};
}

}  // namespace ostraca
