#include "server/auth/rules.h"
#include "server/commands/bulk_write.h"
#include "server/commands/families.h"
#include "server/commands/write_request.h"
#include "server/query/pipeline/stage_names.h"
#include "server/server.h"

namespace ostraca {
namespace {

Document run_write(Server& server, Context& context, const Arguments& args) {
  const WriteRequest request = WriteRequest::parse(args);
  // This alone of a statement's faults fails the whole command, before it writes anything.
  for (const WriteStatement& statement : request.statements) {
    if (statement.update.is_array()) query::require_known_stages(statement.update.as_document());
  }
  context.effort.statements = static_cast<std::int64_t>(request.size());
  WriteResult result = server.node().data().write(context, args, request);
  if (!context.write_concern.acknowledged() && !request.batch_name.empty()) result.failures.clear();
  return result.encode(request);
}

constexpr Field kOrdered{"ordered", FieldType::kBool};
constexpr Field kLet{"let", FieldType::kDocument};
constexpr Field kBypassValidation{"bypassDocumentValidation", FieldType::kFlag};
constexpr Field kKeepTimestamps{"bypassEmptyTsReplacement", FieldType::kStrictBool};
constexpr Field kUuid{"collectionUUID", FieldType::kUuid};

constexpr Field kInsertFields[] = {
    {"documents", FieldType::kArray, true}, kOrdered, kUuid, kBypassValidation, kKeepTimestamps};
constexpr Field kUpdateFields[] = {{"updates", FieldType::kArray, true},
                                   kOrdered,
                                   kLet,
                                   kUuid,
                                   kBypassValidation,
                                   kKeepTimestamps};
constexpr Field kDeleteFields[] = {
    {"deletes", FieldType::kArray, true}, kOrdered, kLet, kUuid, kBypassValidation};
constexpr Field kFindAndModifyFields[] = {
    {"query", FieldType::kDocument},
    {"update", FieldType::kUpdate},
    {"remove", FieldType::kFlag},
    {"new", FieldType::kFlag},
    {"upsert", FieldType::kFlag},
    {"sort", FieldType::kDocument},
    {"fields", FieldType::kDocument},
    {"arrayFilters", FieldType::kArray},
    {"collation", FieldType::kDocument},
    {"hint", FieldType::kHint},
    kLet,
    kBypassValidation,
    kKeepTimestamps,
};
constexpr Field kBulkWriteFields[] = {
    {"ops", FieldType::kArray, true},
    {"nsInfo", FieldType::kArray, true},
    {"cursor", FieldType::kDocument},
    {"errorsOnly", FieldType::kBool},
    kOrdered,
    kLet,
    kBypassValidation,
    kKeepTimestamps,
};

constexpr Privilege kFindAndModify{Action::kUpdate, Scope::kCollection,
                                   auth::rules::find_and_modify};
constexpr std::string_view kFindAndModifyHelp = "Changes or deletes one document, and returns it.";

constexpr Command<Server> kCommands[] = {
    {"insert",
     "Inserts documents.",
     {Action::kInsert, Scope::kCollection, auth::rules::insert},
     Access::kRetryableWrite,
     kInsertFields,
     run_write,
     Api::kVersion1},
    {"update",
     "Changes documents.",
     {Action::kUpdate, Scope::kCollection, auth::rules::update},
     Access::kRetryableWrite,
     kUpdateFields,
     run_write,
     Api::kVersion1},
    {"delete",
     "Deletes documents.",
     {Action::kRemove, Scope::kCollection},
     Access::kRetryableWrite,
     kDeleteFields,
     run_write,
     Api::kVersion1},
    {"bulkWrite",
     "Inserts, changes and deletes documents of several collections.",
     {Action::kUpdate, Scope::kCluster, auth::rules::bulk_write},
     Access::kRetryableWrite,
     kBulkWriteFields,
     run_bulk_write,
     Api::kVersion1},
    {"findAndModify", kFindAndModifyHelp, kFindAndModify, Access::kRetryableWrite,
     kFindAndModifyFields, run_write, Api::kVersion1},
    {"findandmodify", kFindAndModifyHelp, kFindAndModify, Access::kRetryableWrite,
     kFindAndModifyFields, run_write, Api::kVersion1},
};

}  // namespace

void add_write_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
