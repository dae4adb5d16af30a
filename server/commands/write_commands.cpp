#include "server/commands/families.h"
#include "server/commands/write_request.h"
#include "server/server.h"

namespace ostraca {
namespace {

Document run_write(Server& server, Context& context, const Arguments& args) {
  const WriteRequest request = WriteRequest::parse(args);
  return server.node().data().write(context, args, request).encode(request);
}

constexpr Field kOrdered{"ordered", FieldType::kFlag};
constexpr Field kLet{"let", FieldType::kDocument};
// No collection has a validator, so there is none to bypass.
constexpr Field kBypassValidation{"bypassDocumentValidation", FieldType::kFlag};
constexpr Field kKeepTimestamps{"bypassEmptyTsReplacement", FieldType::kFlag};

constexpr Field kInsertFields[] = {
    {"documents", FieldType::kArray, true}, kOrdered, kBypassValidation, kKeepTimestamps};
constexpr Field kUpdateFields[] = {
    {"updates", FieldType::kArray, true}, kOrdered, kLet, kBypassValidation, kKeepTimestamps};
constexpr Field kDeleteFields[] = {
    {"deletes", FieldType::kArray, true}, kOrdered, kLet, kBypassValidation};
constexpr Field kFindAndModifyFields[] = {
    {"query", FieldType::kDocument},
    {"update"},
    {"remove", FieldType::kFlag},
    {"new", FieldType::kFlag},
    {"upsert", FieldType::kFlag},
    {"sort", FieldType::kDocument},
    {"fields", FieldType::kDocument},
    {"arrayFilters", FieldType::kArray},
    {"collation", FieldType::kDocument},
    {"hint"},
    kLet,
    kBypassValidation,
    kKeepTimestamps,
};

constexpr Privilege kUpdate{Action::kUpdate, Scope::kCollection};
constexpr std::string_view kFindAndModifyHelp = "Changes or deletes one document, and returns it.";

constexpr Command<Server> kCommands[] = {
    {"insert",
     "Inserts documents.",
     {Action::kInsert, Scope::kCollection},
     Access::kRetryableWrite,
     kInsertFields,
     run_write},
    {"update", "Changes documents.", kUpdate, Access::kRetryableWrite, kUpdateFields, run_write},
    {"delete",
     "Deletes documents.",
     {Action::kRemove, Scope::kCollection},
     Access::kRetryableWrite,
     kDeleteFields,
     run_write},
    {"findAndModify", kFindAndModifyHelp, kUpdate, Access::kRetryableWrite, kFindAndModifyFields,
     run_write},
    {"findandmodify", kFindAndModifyHelp, kUpdate, Access::kRetryableWrite, kFindAndModifyFields,
     run_write},
};

}  // namespace

void add_write_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
