#include "server/commands/administration.h"

#include "server/auth/rules.h"
#include "server/monitoring/monitoring.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kOperationIdOutOfRange{26823};

template <Document (Administration::*kMember)(Context&, const Arguments&)>
Document pass_on(Administration& administration, Context& context, const Arguments& args) {
  return (administration.*kMember)(context, args);
}

Document run_fsync(Administration& administration, Context& context, const Arguments& args) {
  args.optional("fsyncLockAcquisitionTimeoutMillis", Type::kInt);
  return administration.fsync(context, args);
}

constexpr Field kFsyncFields[] = {{"lock", FieldType::kFlag},
                                  {"fsyncLockAcquisitionTimeoutMillis"}};
constexpr Field kGetConcernsFields[] = {{"inMemory", FieldType::kBool}};
constexpr Field kSetConcernsFields[] = {{"defaultReadConcern", FieldType::kDocument},
                                        {"defaultWriteConcern", FieldType::kDocument}};
constexpr Field kWriteBlockFields[] = {{"global", FieldType::kBool, true},
                                       {"reason", FieldType::kString}};
constexpr Field kDataSizeFields[] = {{"keyPattern", FieldType::kDocument},
                                     {"min", FieldType::kDocument},
                                     {"max", FieldType::kDocument},
                                     {"estimate", FieldType::kFlag}};

constexpr Command<Administration> kCommands[] = {
    {"killOp",
     "Interrupts an operation.",
     {Action::kKillop, Scope::kCluster, auth::rules::kill_op},
     Access::kNone,
     kAnyFields,
     pass_on<&Administration::kill_operation>},
    {"fsync",
     "Waits for the writes under way, and with lock holds back further ones.",
     {Action::kFsync, Scope::kCluster},
     Access::kNone,
     kFsyncFields,
     run_fsync},
    {"fsyncUnlock",
     "Releases one lock of fsync.",
     {Action::kUnlock, Scope::kCluster},
     Access::kNone,
     kAnyFields,
     pass_on<&Administration::fsync_unlock>},
    {"getDefaultRWConcern",
     "Gives the default read and write concerns.",
     {Action::kGetDefaultRWConcern, Scope::kCluster},
     Access::kNone,
     kGetConcernsFields,
     pass_on<&Administration::get_default_concerns>},
    {"setDefaultRWConcern",
     "Sets the default read and write concerns.",
     {Action::kSetDefaultRWConcern, Scope::kCluster},
     Access::kWrite,
     kSetConcernsFields,
     pass_on<&Administration::set_default_concerns>},
    {"setUserWriteBlockMode",
     "Refuses or allows clients' writes.",
     {Action::kSetUserWriteBlockMode, Scope::kCluster},
     Access::kWrite,
     kWriteBlockFields,
     pass_on<&Administration::set_write_block>},
    {"dataSize",
     "Measures a collection, or a range of it.",
     {Action::kCollStats, Scope::kDatabase, auth::rules::data_size},
     Access::kRead,
     kDataSizeFields,
     pass_on<&Administration::data_size>},
};

}  // namespace

void add_administration_commands(CommandTable& table, Administration& administration) {
  table.add(kCommands, administration);
}

Document kill_local_operation(Server& server, const Arguments& args) {
  const Value given = args["op"];
  if (given.is_missing()) fail(ErrorCode::kNoSuchKey, "killOp needs the field op");
  if (!given.is_number()) args.fail_type("op", given, "number");
  const std::optional<std::int64_t> id = given.to_exact_long();
  if (!id) fail(ErrorCode::kBadValue, "An operation's id is a whole number");
  if (*id < INT32_MIN || *id > INT32_MAX) {
    fail(kOperationIdOutOfRange, "An operation's id has 32 bits, unlike {}", *id);
  }
  server.monitoring().operations.kill_if(
      [&id](const Operation& operation) { return operation.id() == *id; });
  return {{"info", "attempting to kill op"}};
}

Namespace check_data_size(const Arguments& args) {
  Namespace name = Namespace::parse(args.string(args.name()));
  if (args.document_or_empty("min").empty() != args.document_or_empty("max").empty()) {
    fail(ErrorCode::kBadValue, "dataSize takes both min and max, or neither");
  }
  return name;
}

}  // namespace ostraca
