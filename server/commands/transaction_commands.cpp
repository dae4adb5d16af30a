#include "server/commands/transaction_commands.h"

#include <algorithm>

#include "server/auth/rules.h"
#include "server/commands/arguments_check.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kSystemCollectionInTransaction{50791};

enum class Part {
  kStatement,
  kFollowUp,  // A statement that cannot be the first.
  kEnding,
};

constexpr std::pair<std::string_view, Part> kTransactionCommands[] = {
    {"update", Part::kStatement},          {"find", Part::kStatement},
    {"insert", Part::kStatement},          {"commitTransaction", Part::kEnding},
    {"_coordinateCommit", Part::kEnding},  {"abortTransaction", Part::kEnding},
    {"delete", Part::kStatement},          {"findAndModify", Part::kStatement},
    {"findandmodify", Part::kStatement},   {"aggregate", Part::kStatement},
    {"distinct", Part::kStatement},        {"create", Part::kStatement},
    {"createIndexes", Part::kStatement},   {"getMore", Part::kFollowUp},
    {"killCursors", Part::kFollowUp},      {"hello", Part::kFollowUp},
    {"isMaster", Part::kFollowUp},         {"ismaster", Part::kFollowUp},
    {"buildInfo", Part::kFollowUp},        {"buildinfo", Part::kFollowUp},
    {"connectionStatus", Part::kFollowUp}, {"bulkWrite", Part::kStatement},
};

constexpr ErrorCode kTransientCodes[] = {
    ErrorCode::kWriteConflict,
    ErrorCode::kNoSuchTransaction,
    ErrorCode::kLockTimeout,
    ErrorCode::kSnapshotTooOld,
    ErrorCode::kSnapshotUnavailable,
    ErrorCode::kStaleConfig,
    ErrorCode::kPreparedTransactionInProgress,
};

[[noreturn]] void fail_options(std::string_view message) {
  fail(ErrorCode::kInvalidOptions, "{}", message);
}

std::optional<Part> part_of(std::string_view command) {
  const auto* found =
      std::ranges::find(kTransactionCommands, command, [](const auto& row) { return row.first; });
  return found == std::end(kTransactionCommands) ? std::nullopt : std::optional(found->second);
}

void check_target(Access access, const Context& context, std::string_view database, Value subject) {
  // A cluster's admin database is on the config servers, which take no part in transactions.
  const bool on_router = context.server.options().program == Program::kRouter;
  if (database == "config" || database == "local" || (database == "admin" && on_router)) {
    fail(ErrorCode::kOperationNotSupportedInTransaction,
         "Cannot run command against the '{}' database in a transaction.", database);
  }
  if (access != Access::kRead && subject.is_string() &&
      subject.as_string().starts_with("system.")) {
    fail(kSystemCollectionInTransaction,
         "Cannot write to system collection {}.{} in a transaction.", database,
         subject.as_string());
  }
}

// A router passes the client's concerns on with every command that it makes of a statement.
void check_concerns(const Envelope& envelope, const Context& context, Part part) {
  if (envelope.has_write_concern && part != Part::kEnding) {
    fail_options("writeConcern is not allowed within a multi-statement transaction");
  }
  if (envelope.has_read_concern && !envelope.start_transaction.value_or(false)) {
    fail_options("Only the first command in a transaction may specify a readConcern");
  }
  const ReadConcern::Level level = context.read_concern.level;
  if (level == ReadConcern::Level::kAvailable || level == ReadConcern::Level::kLinearizable) {
    fail_options("The readConcern level of a transaction must be local, majority or snapshot");
  }
}

constexpr Field kEndingFields[] = {{"recoveryToken", FieldType::kDocument}};
constexpr Privilege kEnd{Action::kFind, Scope::kCluster, auth::rules::any_user};

constexpr Command<TransactionService> kCommands[] = {
    {"commitTransaction", "Commits a transaction.", kEnd, Access::kWrite, kEndingFields,
     [](TransactionService& service, Context& context, const Arguments& args) {
       return service.commit(context, args);
     },
     Api::kVersion1},
    {"abortTransaction", "Aborts a transaction.", kEnd, Access::kWrite, kEndingFields,
     [](TransactionService& service, Context& context, const Arguments& args) {
       return service.abort(context, args);
     },
     Api::kVersion1},
};

}  // namespace

void add_transaction_commands(CommandTable& table, TransactionService& service) {
  table.add(kCommands, service);
}

void read_transaction_fields(const CommandTable::Row& row, const Envelope& envelope, Value subject,
                             Context& context) {
  if (!envelope.autocommit) {
    if (envelope.start_transaction) fail_options("startTransaction requires autocommit: false");
    return;
  }
  if (!context.txn_number) fail_options("autocommit requires a transaction number");
  if (*envelope.autocommit) fail_options("Specifying autocommit=true is not allowed.");
  if (envelope.start_transaction == false && !context.route) {
    fail_options("Specifying startTransaction=false is not allowed.");
  }

  const std::optional<Part> part = part_of(row.name);
  const bool starts = envelope.start_transaction.value_or(false);
  if (!part || (starts && part != Part::kStatement)) {
    fail(ErrorCode::kOperationNotSupportedInTransaction,
         "Cannot run '{}' {} a multi-document transaction.", row.name, part ? "to start" : "in");
  }
  if (part == Part::kStatement && row.privilege.scope != Scope::kCluster) {
    check_target(row.access, context, envelope.database, subject);
  }
  if (!context.route) check_concerns(envelope, context, *part);
  context.transaction = {.id = {*context.session, *context.txn_number},
                         .starts = starts,
                         .ends = part == Part::kEnding};
  context.txn_number.reset();
}

void require_writable_in_transaction(const Context& context, const Namespace& name) {
  check_target(Access::kWrite, context, name.database(), name.collection());
}

bool ends_transaction(std::string_view command) { return part_of(command) == Part::kEnding; }

bool is_transient_in_transaction(ErrorCode code) {
  return std::ranges::find(kTransientCodes, code) != std::end(kTransientCodes);
}

std::string_view error_label(const Context& context, ErrorCode code) {
  constexpr std::string_view kTransient = "TransientTransactionError";
  constexpr std::string_view kRetryable = "RetryableWriteError";
  if (!context.transaction) return context.txn_number && is_retryable(code) ? kRetryable : "";
  if (is_retryable(code) && context.transaction->ends) return kRetryable;
  // An abort is certain only once its write concern is met.
  if (context.write_concern_error) return "";
  return is_retryable(code) || is_transient_in_transaction(code) ? kTransient : "";
}

}  // namespace ostraca
