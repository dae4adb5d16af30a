#include "shard/commands/settings.h"

#include <algorithm>

#include "server/log.h"
#include "server/monitoring/operations.h"
#include "server/server.h"
#include "shard/replication/replica.h"
#include "shard/transaction/engine.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kUserWritesBlocked{371};
constexpr ErrorCode kNotOnShards{51301};

constexpr std::string_view kConcernsId = "ReadWriteConcernDefaults";
constexpr std::string_view kBlockId = "UserWriteBlock";
constexpr std::string_view kReadConcern = "defaultReadConcern";
constexpr std::string_view kWriteConcern = "defaultWriteConcern";
constexpr std::string_view kReasons[] = {"Unspecified", "ClusterToClusterMigrationInProgress",
                                         "DiskUseThresholdExceeded"};

// Empty for a request to have no default.
Document checked_read_concern(DocumentView given) {
  const ReadConcern concern = ReadConcern::parse(given);
  if (concern.level > ReadConcern::Level::kMajority || concern.after) {
    fail(ErrorCode::kBadValue, "A default read concern is local, available or majority");
  }
  return given["level"].is_string() ? Document{{"level", given["level"]}} : Document();
}

Document checked_write_concern(DocumentView given, const replication::Replica& replica) {
  if (given["w"].is_null()) fail(ErrorCode::kUnknownReplWriteConcern, "w may not be null");
  const WriteConcern concern = WriteConcern::parse(given);
  const Value members = concern.members;
  if (members.is_missing() || !concern.acknowledged()) {
    fail(ErrorCode::kBadValue, "A default write concern needs a w other than 0");
  }
  if (members.is_string()) replica.check_write_concern(members);
  return {{"w", members.is_number() ? Value::narrowest(members.to_long()) : members},
          {"j", given["j"]},
          {"wtimeout",
           Value::narrowest(given["wtimeout"].is_number() ? given["wtimeout"].to_long() : 0)}};
}

Document describe_concerns(DocumentView stored) {
  const Document implicit{{kReadConcern, Document{{"level", "local"}}},
                          {kWriteConcern, Document{{"w", "majority"}, {"wtimeout", 0}}}};
  Builder out;
  for (const auto& [name, fallback] : implicit) {
    out.add(name, stored.has(name) ? stored[name] : fallback);
    out.add(fmt::format("{}Source", name), stored.has(name) ? "global" : "implicit");
  }
  out.add("updateOpTime", stored["updateOpTime"]);
  out.add("updateWallClockTime", stored["updateWallClockTime"]);
  return out.add("localUpdateWallClockTime", Date::now()).finish();
}

bool changes_user_data(const Operation& operation, Program program) {
  const Context& context = operation.context;
  const Privilege privilege = operation.row.privilege;
  switch (privilege.purpose) {
    case Purpose::kWrite:
    case Purpose::kDefine:
      // A change that the config servers have begun must be able to end.
      if (context.connection.multiplexed && context.connection.id != 0 && !context.route) break;
      return privilege.scope == Scope::kCluster || !is_internal_database(operation.args.database());
    // A step of $out, or a router's request that the config servers begin a change.
    case Purpose::kInternal:
      return privilege.scope == Scope::kCollection ||
             (program == Program::kConfigServer && context.route);
    case Purpose::kManage: return operation.row.name == "shardCollection";
    default: break;
  }
  return false;
}

void require_own_settings(const Server& server, const Arguments& args) {
  if (server.options().shard_server) fail(kNotOnShards, "Send {} to a router", args.name());
}

}  // namespace

void Settings::apply(Context& context) {
  if (loaded_term_ != engine_.sequencer().term()) load();
  const State* state = state_;
  if (state == nullptr) return;
  const Operation& operation = *context.operation;
  if (state->blocks_writes && changes_user_data(operation, server_.options().program)) {
    fail(kUserWritesBlocked, "User writes blocked, reason: {}", state->block["reason"].as_string());
  }
  const Purpose purpose = operation.row.privilege.purpose;
  // The command that mends a default which cannot be met must not be subject to it.
  if (context.connection.id == 0 || purpose == Purpose::kInternal || purpose == Purpose::kManage)
    return;
  WriteConcern& concern = context.write_concern;
  if (!concern.members.is_missing()) return;
  concern.members = state->write_concern.members;
  if (!concern.timeout) concern.timeout = state->write_concern.timeout;
}

Document Settings::get_default_concerns(const Arguments& args) {
  Builder out;
  out.add_all(describe_concerns(read(kConcernsId)));
  if (args.flag("inMemory")) out.add("inMemory", true);
  return out.finish();
}

Document Settings::set_default_concerns(const Arguments& args) {
  require_own_settings(server_, args);
  if (!args.has(kReadConcern) && !args.has(kWriteConcern)) {
    fail(ErrorCode::kBadValue, "{} needs {} or {}", args.name(), kReadConcern, kWriteConcern);
  }
  const std::lock_guard lock(changing_);
  const Document old = read(kConcernsId);
  Builder fields;
  if (!args.has(kReadConcern)) {
    fields.add(kReadConcern, old[kReadConcern]);
  } else if (const Document level = checked_read_concern(args.document(kReadConcern));
             !level.empty()) {
    fields.add(kReadConcern, level);
  }
  if (!args.has(kWriteConcern)) {
    fields.add(kWriteConcern, old[kWriteConcern]);
  } else if (const DocumentView given = args.document(kWriteConcern); !given.empty()) {
    fields.add(kWriteConcern, checked_write_concern(given, engine_.replica()));
  } else if (old.has(kWriteConcern)) {
    fail(ErrorCode::kIllegalOperation, "A default write concern can be changed but not removed");
  }
  change(kConcernsId, fields);
  return describe_concerns(read(kConcernsId));
}

Document Settings::set_write_block(const Arguments& args) {
  require_own_settings(server_, args);
  const std::string_view reason = args.string_or("reason", kReasons[0]);
  if (std::ranges::find(kReasons, reason) == std::end(kReasons)) {
    fail(ErrorCode::kBadValue, "'{}' is not a reason for blocking writes", reason);
  }
  const std::lock_guard lock(changing_);
  const Document old = read(kBlockId);
  if (old["global"].truthy() && !old["reason"].identical(reason)) {
    fail(ErrorCode::kIllegalOperation, "Writes are blocked for another reason than {}", reason);
  }
  Builder fields;
  change(kBlockId, fields.add("global", args["global"]).add("reason", reason));
  return {};
}

// What a former primary of the config servers sent may arrive late.
void Settings::install(const Arguments& args) {
  const std::lock_guard lock(changing_);
  for (const DocumentView document : args.documents(args.name())) {
    const Fields fields(document, "settings");
    const Document old = read(fields.string("_id"));
    if (old.has("fromCluster") &&
        Fields(old, "settings").time("updateOpTime") >= fields.time("updateOpTime")) {
      continue;
    }
    write(Builder().add_all(document).add("fromCluster", true).finish());
  }
  load();
}

Array Settings::stored() {
  Builder all;
  for (const std::string_view id : {kConcernsId, kBlockId}) {
    if (const Document document = read(id); !document.empty()) all.push(document);
  }
  return all.finish_array();
}

Document Settings::read(std::string_view id) {
  const Document reply = server_.run(Document{{"find", "settings"},
                                              {"filter", Document{{"_id", id}}},
                                              {"$readPreference", Document{{"mode", "nearest"}}},
                                              {"$db", "config"}});
  require_ok(reply);
  const Value found = reply["cursor"].as_document()["firstBatch"].as_document().front().value;
  return found.is_document() ? Document(found.as_document()) : Document();
}

void Settings::write(DocumentView document) {
  // Even if this fails the write may be made, so the next one to pass looks again.
  struct Forget {
    ~Forget() { term = 0; }
    std::atomic<std::uint64_t>& term;
  } const forget{loaded_term_};
  const Document statement{
      {"q", Document{{"_id", document["_id"]}}}, {"u", document}, {"upsert", true}};
  const Document reply = server_.run(
      Document{{"update", "settings"}, {"updates", Array{statement}}, {"$db", "config"}});
  require_ok(reply);
  for (const DocumentView failure : Fields(reply, "update").documents("writeErrors")) {
    throw Error::from_reply(failure);
  }
  if (const Value failure = reply["writeConcernError"]; failure.is_document()) {
    throw Error::from_reply(failure.as_document());
  }
}

void Settings::change(std::string_view id, Builder& fields) {
  fields.add("_id", id).add("updateOpTime", engine_.clock().tick());
  write(fields.add("updateWallClockTime", Date::now()).finish());
  load();
  if (on_change) on_change();
}

// Anyone may write to config.settings, and a document that makes no sense must not stop all writes.
void Settings::load() {
  const std::lock_guard lock(loading_);
  const std::uint64_t term = engine_.sequencer().term();
  State loaded{read(kConcernsId), read(kBlockId)};
  const Value concern = loaded.concerns[kWriteConcern];
  loaded.blocks_writes = loaded.block["global"].truthy() && loaded.block["reason"].is_string();
  try {
    if (concern.is_document()) loaded.write_concern = WriteConcern::parse(concern.as_document());
  } catch (const Error& error) {
    log::warning("Ignoring the default write concern: {}", error.what());
  }
  const bool applies = loaded.blocks_writes || concern.is_document();
  state_ = applies ? &states_.emplace_back(std::move(loaded)) : nullptr;
  loaded_term_ = term;
}

}  // namespace ostraca::shard
