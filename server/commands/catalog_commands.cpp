#include <algorithm>

#include "proto/compare.h"
#include "proto/json.h"
#include "server/auth/clearance.h"
#include "server/auth/rules.h"
#include "server/auth/store.h"
#include "server/commands/cursor_reply.h"
#include "server/commands/families.h"
#include "server/commands/metadata_check.h"
#include "server/commands/raw_buckets.h"
#include "server/query/match/filter.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kDropDatabaseTakesOne{5255100};

template <Document (DataService::*kMember)(Context&, const Arguments&)>
Document pass_on(Server& server, Context& context, const Arguments& args) {
  return (server.node().data().*kMember)(context, args);
}

template <Document (DataService::*kMember)(Context&, const Arguments&)>
Document define(Server& server, Context& context, const Arguments& args) {
  if (context.strict_api) require_stable_definition(args);
  return pass_on<kMember>(server, context, args);
}

void keep_matching(std::vector<Document>& entries, const Context& context, const Arguments& args) {
  query::Environment environment;
  prepare_environment(environment, command_time(context), {}, {});
  const query::Filter filter = query::parse_filter(args.document_or_empty("filter"), environment);
  std::erase_if(entries, [&](const Document& entry) { return !filter.matches(entry); });
}

Document reply_with_list(Context& context, const Arguments& args, Namespace name,
                         std::vector<Document> entries) {
  return reply_with_documents(context, std::move(name), std::move(entries),
                              FirstBatch::of_cursor_field(args));
}

Document run_list_databases(Server& server, Context& context, const Arguments& args) {
  const auth::Clearance clearance(context);
  const bool only_authorized = args.flag(
      "authorizedDatabases", !clearance.may(Action::kListDatabases, auth::Resource::cluster()));
  if (!only_authorized) clearance.require(Action::kListDatabases, auth::Resource::cluster());
  std::vector<Document> databases = server.node().data().list_databases(context);
  std::erase_if(databases, [&](const Document& entry) {
    return only_authorized && !clearance.may_do_anything_in(entry["name"].as_string());
  });
  const bool name_only = args.flag("nameOnly");
  if (name_only) {
    for (Document& entry : databases) entry = {{"name", entry["name"]}};
  }
  keep_matching(databases, context, args);
  std::int64_t total_bytes = 0;
  Builder out;
  out.open_array("databases");
  for (const Document& database : databases) {
    out.push(database);
    total_bytes += database["sizeOnDisk"].to_long();
  }
  out.close();
  if (!name_only) out.add("totalSize", total_bytes).add("totalSizeMb", total_bytes >> 20);
  return out.finish();
}

void keep_authorized(std::vector<Document>& collections, const Context& context,
                     const Arguments& args) {
  const auth::Clearance clearance(context);
  std::erase_if(collections, [&](const Document& entry) {
    return !clearance.may_do_anything_on(
        auth::Resource::of(args.database(), entry["name"].as_string()));
  });
}

Document run_list_collections(Server& /*server*/, Context& context, const Arguments& args) {
  std::vector<Document> collections = list_with_raw_buckets(context, args);
  if (args.flag("authorizedCollections")) keep_authorized(collections, context, args);
  if (args.flag("nameOnly")) {
    for (Document& entry : collections) entry = {{"name", entry["name"]}, {"type", entry["type"]}};
  }
  keep_matching(collections, context, args);
  return reply_with_list(context, args, {args.database(), "$cmd.listCollections"},
                         std::move(collections));
}

Document run_re_index(Server& /*server*/, Context& /*context*/, const Arguments& args) {
  fail(ErrorCode::kIllegalOperation,
       "reIndex cannot run on a replica set; drop the indexes of {} and create them again",
       args.collection().full());
}

Document run_list_indexes(Server& server, Context& context, const Arguments& args) {
  if (args.flag("includeBuildUUIDs") && args.flag("includeIndexBuildInfo")) {
    fail(ErrorCode::kInvalidOptions,
         "includeBuildUUIDs and includeIndexBuildInfo exclude each other");
  }
  return reply_with_list(context, args, args.collection(),
                         server.node().data().list_indexes(context, args));
}

// `wanted` is a name or a key. Other types are refused by whoever drops.
void require_index(std::span<const Document> listed, Value wanted) {
  if (!wanted.is_string() && !wanted.is_document()) return;
  const auto is_wanted = [wanted](const Document& entry) {
    return equal(entry["spec"].as_document()[wanted.is_string() ? "name" : "key"], wanted);
  };
  if (std::ranges::any_of(listed, is_wanted)) return;
  fail(ErrorCode::kIndexNotFound, "index not found: {}", describe(wanted));
}

// The drop itself passes over a missing index, so that a router can repeat it after a failover.
Document run_drop_indexes(Server& server, Context& context, const Arguments& args) {
  DataService& data = server.node().data();
  const Value index = args["index"];
  const bool is_everything = index.identical("*") || index.identical(Array{"*"});
  if (!context.route && !index.is_missing() && !is_everything) {
    const Document list{{"listIndexes", args.subject()}, {"includeIndexBuildInfo", true}};
    const std::vector<Document> listed =
        data.list_indexes(context, Arguments(list, args.database()));
    if (index.is_array()) {
      for (const std::string_view name : args.strings("index")) require_index(listed, name);
    } else {
      require_index(listed, index);
    }
  }
  return data.drop_indexes(context, args);
}

// With no users left, the localhost exception would open again.
Document run_drop(Server& server, Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  for (const auth::Kind kind : {auth::Kind::kUser, auth::Kind::kRole}) {
    if (name != auth::collection_of(kind)) continue;
    fail(ErrorCode::kIllegalOperation, "{} cannot be dropped", name.full());
  }
  return server.node().data().drop_collection(context, args);
}

Document run_drop_database(Server& server, Context& context, const Arguments& args) {
  if (args.integer(args.name()) != 1) fail(kDropDatabaseTakesOne, "dropDatabase takes only 1");
  return server.node().data().drop_database(context, args);
}

// For a command on an existing collection, which a name with a '$' cannot be.
template <Document (DataService::*kMember)(Context&, const Arguments&)>
Document pass_on_existing(Server& server, Context& context, const Arguments& args) {
  const Value name = args.subject();
  if (name.is_string() && name.as_string().find('$') != std::string_view::npos) {
    fail(ErrorCode::kNamespaceNotFound, "ns does not exist: {}", name.as_string());
  }
  return pass_on<kMember>(server, context, args);
}

void require_size(const Arguments& args) {
  if (args["size"].is_number() && args.integer("size") > 0) return;
  fail(ErrorCode::kInvalidOptions, "{} needs a positive size", args.name());
}

Document run_convert_to_capped(Server& server, Context& context, const Arguments& args) {
  require_size(args);
  return pass_on_existing<&DataService::convert_to_capped>(server, context, args);
}

Document run_clone_as_capped(Server& server, Context& context, const Arguments& args) {
  for (const std::string_view field : {args.name(), std::string_view("toCollection")}) {
    if (!args[field].is_string()) args.fail_type(field, args[field], "string");
  }
  require_size(args);
  return server.node().data().clone_as_capped(context, args);
}

// The shard that keeps the definition checks the values: see shard/commands/collection_options.h.
constexpr Field kCreateFields[] = {{"capped"},
                                   {"size"},
                                   {"max"},
                                   {"changeStreamPreAndPostImages"},
                                   {"storageEngine", FieldType::kAny, false, Api::kUnstable},
                                   {"indexOptionDefaults", FieldType::kAny, false, Api::kUnstable},
                                   {"validator"},
                                   {"validationLevel"},
                                   {"validationAction"},
                                   {"viewOn"},
                                   {"pipeline"},
                                   {"collation"},
                                   {"clusteredIndex"},
                                   {"expireAfterSeconds"},
                                   {"idIndex"},
                                   {"autoIndexId", FieldType::kAny, false, Api::kUnstable},
                                   {"timeseries", FieldType::kDocument},
                                   {"materialized"},
                                   {"encryptedFields"},
                                   {"temp"},
                                   {"flags"}};
constexpr Field kCollModFields[] = {{"changeStreamPreAndPostImages"},
                                    {"index", FieldType::kDocument},
                                    {"validator"},
                                    {"validationLevel"},
                                    {"validationAction"},
                                    {"viewOn"},
                                    {"pipeline"},
                                    {"materialized"},
                                    {"expireAfterSeconds"},
                                    {"timeseries", FieldType::kDocument},
                                    {"cappedSize"},
                                    {"cappedMax"},
                                    {"dryRun", FieldType::kFlag},
                                    {"collectionUUID", FieldType::kUuid}};
constexpr Field kDropFields[] = {{"collectionUUID", FieldType::kUuid}};
// No collection is temporary, so none has a use for stayTemp.
constexpr Field kRenameFields[] = {{"to", FieldType::kString, true},
                                   {"dropTarget"},
                                   {"stayTemp", FieldType::kBool},
                                   {"collectionUUID", FieldType::kUuid}};
constexpr Field kCompactFields[] = {{"dryRun", FieldType::kBool},
                                    {"force", FieldType::kBool},
                                    {"freeSpaceTargetMB", FieldType::kNumber}};
constexpr Field kMetadataFields[] = {{"apiParameters", FieldType::kDocument, true},
                                     {"db", FieldType::kString},
                                     {"collection", FieldType::kString}};
constexpr Field kScaleFields[] = {{"scale", FieldType::kNumber}};
constexpr Field kDbStatsFields[] = {{"scale", FieldType::kNumber},
                                    {"freeStorage", FieldType::kFlag}};
constexpr Field kCreateIndexesFields[] = {{"indexes", FieldType::kArray, true},
                                          {"ignoreUnknownIndexOptions", FieldType::kFlag},
                                          {"commitQuorum"}};
constexpr Field kDropIndexesFields[] = {{"index"}};
constexpr Field kListDatabasesFields[] = {{"filter", FieldType::kDocument},
                                          {"nameOnly", FieldType::kFlag},
                                          {"authorizedDatabases", FieldType::kBool}};
constexpr Field kListCollectionsFields[] = {{"filter", FieldType::kDocument},
                                            {"nameOnly", FieldType::kBool},
                                            {"authorizedCollections", FieldType::kBool},
                                            {"cursor", FieldType::kDocument}};
constexpr Field kListIndexesFields[] = {{"cursor", FieldType::kDocument},
                                        {"includeBuildUUIDs", FieldType::kFlag},
                                        {"includeIndexBuildInfo", FieldType::kFlag}};

constexpr Command<Server> kCommands[] = {
    {"create",
     "Creates a collection.",
     {Action::kCreateCollection, Scope::kCollection, auth::rules::create},
     Access::kWrite,
     kCreateFields,
     define<&DataService::create_collection>,
     Api::kVersion1},
    {"collMod",
     "Changes a collection's options.",
     {Action::kCollMod, Scope::kCollection, auth::rules::modify_collection},
     Access::kWrite,
     kCollModFields,
     define<&DataService::modify_collection>,
     Api::kVersion1},
    {"drop",
     "Drops a collection.",
     {Action::kDropCollection, Scope::kCollection},
     Access::kWrite,
     kDropFields,
     run_drop,
     Api::kVersion1},
    {"renameCollection",
     "Renames a collection.",
     {Action::kRenameCollectionSameDB, Scope::kCluster, auth::rules::rename},
     Access::kWrite,
     kRenameFields,
     pass_on<&DataService::rename_collection>,
     Api::kVersion1},
    {"convertToCapped",
     "Makes a collection capped.",
     {Action::kConvertToCapped, Scope::kCollection},
     Access::kWrite,
     kAnyFields,
     run_convert_to_capped},
    {"cloneCollectionAsCapped",
     "Copies a collection into a new capped one.",
     {Action::kConvertToCapped, Scope::kCollection, auth::rules::clone_as_capped},
     Access::kWrite,
     kAnyFields,
     run_clone_as_capped},
    {"compact",
     "Frees the space of a collection's old versions.",
     {Action::kCompact, Scope::kCollection, auth::rules::compact},
     Access::kRead,
     kCompactFields,
     pass_on_existing<&DataService::compact>},
    {"validate",
     "Checks a collection's records against its indexes.",
     {Action::kValidate, Scope::kCollection},
     Access::kRead,
     kAnyFields,
     pass_on_existing<&DataService::validate>},
    {"validateDBMetadata",
     "Lists the definitions that the Stable API would refuse.",
     {Action::kValidate, Scope::kDatabase, auth::rules::validate_metadata},
     Access::kRead,
     kMetadataFields,
     check_metadata},
    {"dropDatabase",
     "Drops a database.",
     {Action::kDropDatabase, Scope::kDatabase},
     Access::kWrite,
     {},
     run_drop_database,
     Api::kVersion1},
    {"createIndexes",
     "Builds indexes.",
     {Action::kCreateIndex, Scope::kCollection},
     Access::kWrite,
     kCreateIndexesFields,
     define<&DataService::create_indexes>,
     Api::kVersion1},
    {"dropIndexes",
     "Drops indexes.",
     {Action::kDropIndex, Scope::kCollection},
     Access::kWrite,
     kDropIndexesFields,
     run_drop_indexes,
     Api::kVersion1},
    {"reIndex",
     "Is refused, as by any member of a replica set.",
     {Action::kReIndex, Scope::kCollection},
     Access::kNone,
     {},
     run_re_index},
    {"collStats",
     "Gives a collection's sizes.",
     {Action::kCollStats, Scope::kCollection},
     Access::kRead,
     kScaleFields,
     pass_on<&DataService::collection_stats>},
    {"dbStats",
     "Gives a database's sizes.",
     {Action::kDbStats, Scope::kDatabase},
     Access::kRead,
     kDbStatsFields,
     pass_on<&DataService::database_stats>},
    {"dbstats",
     "Gives a database's sizes.",
     {Action::kDbStats, Scope::kDatabase},
     Access::kRead,
     kDbStatsFields,
     pass_on<&DataService::database_stats>},
    {"listDatabases",
     "Lists the databases.",
     {Action::kListDatabases, Scope::kCluster, auth::rules::any_user},
     Access::kRead,
     kListDatabasesFields,
     run_list_databases,
     Api::kVersion1},
    {"listCollections",
     "Lists a database's collections.",
     {Action::kListCollections, Scope::kDatabase, auth::rules::list_collections},
     Access::kRead,
     kListCollectionsFields,
     run_list_collections,
     Api::kVersion1},
    {"listIndexes",
     "Lists a collection's indexes.",
     {Action::kListIndexes, Scope::kCollection},
     Access::kRead,
     kListIndexesFields,
     run_list_indexes,
     Api::kVersion1},
};

}  // namespace

void add_catalog_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
