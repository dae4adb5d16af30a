#include "server/commands/cursor_reply.h"
#include "server/commands/families.h"
#include "server/query/match/filter.h"
#include "server/server.h"

namespace ostraca {
namespace {

template <Document (DataService::*kMember)(Context&, const Arguments&)>
Document pass_on(Server& server, Context& context, const Arguments& args) {
  return (server.node().data().*kMember)(context, args);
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
  std::vector<Document> databases = server.node().data().list_databases(context);
  keep_matching(databases, context, args);
  const bool name_only = args.flag("nameOnly");
  std::int64_t total_bytes = 0;
  Builder out;
  out.open_array("databases");
  for (const Document& database : databases) {
    out.push(name_only ? Document{{"name", database["name"]}} : database);
    total_bytes += database["sizeOnDisk"].to_long();
  }
  out.close();
  if (!name_only) out.add("totalSize", total_bytes).add("totalSizeMb", total_bytes >> 20);
  return out.finish();
}

Document run_list_collections(Server& server, Context& context, const Arguments& args) {
  std::vector<Document> collections = server.node().data().list_collections(context, args);
  keep_matching(collections, context, args);
  if (args.flag("nameOnly")) {
    for (Document& entry : collections) entry = {{"name", entry["name"]}, {"type", entry["type"]}};
  }
  return reply_with_list(context, args, {args.database(), "$cmd.listCollections"},
                         std::move(collections));
}

Document run_list_indexes(Server& server, Context& context, const Arguments& args) {
  return reply_with_list(context, args, args.collection(),
                         server.node().data().list_indexes(context, args));
}

// A shard checks the first few. The others are options that no collection can have.
constexpr std::size_t kCreateFieldsForShard = 4;
constexpr Field kCreateFields[] = {{"collation"},
                                   {"idIndex"},
                                   {"autoIndexId"},
                                   {"changeStreamPreAndPostImages", FieldType::kDocument},
                                   {"capped"},
                                   {"size"},
                                   {"max"},
                                   {"validator"},
                                   {"validationLevel"},
                                   {"validationAction"},
                                   {"timeseries"},
                                   {"expireAfterSeconds"},
                                   {"viewOn"},
                                   {"pipeline"},
                                   {"materialized"},
                                   {"clusteredIndex"},
                                   {"storageEngine"},
                                   {"indexOptionDefaults"},
                                   {"encryptedFields"},
                                   {"temp"},
                                   {"flags"}};

bool asks_for_nothing(Value option) {
  if (option.is_document()) return option.as_document().empty();
  return option.is_nullish() || (option.type() == Type::kBool && !option.as_bool());
}

Document run_create(Server& server, Context& context, const Arguments& args) {
  for (const Field& option : std::span(kCreateFields).subspan(kCreateFieldsForShard)) {
    if (!asks_for_nothing(args[option.name])) {
      unsupported(fmt::format("the collection option {}", option.name));
    }
  }
  return server.node().data().create_collection(context, args);
}

// Only the first can be changed.
constexpr Field kCollModFields[] = {{"changeStreamPreAndPostImages", FieldType::kDocument},
                                    {"index"},
                                    {"validator"},
                                    {"validationLevel"},
                                    {"validationAction"},
                                    {"viewOn"},
                                    {"pipeline"},
                                    {"expireAfterSeconds"},
                                    {"timeseries"},
                                    {"cappedSize"},
                                    {"cappedMax"},
                                    {"dryRun"}};

Document run_coll_mod(Server& server, Context& context, const Arguments& args) {
  for (const Field& option : std::span(kCollModFields).subspan(1)) {
    if (args.has(option.name)) unsupported(fmt::format("the option {} of collMod", option.name));
  }
  return server.node().data().modify_collection(context, args);
}

constexpr Field kScaleFields[] = {{"scale", FieldType::kNumber}};
constexpr Field kCreateIndexesFields[] = {{"indexes", FieldType::kArray, true},
                                          {"ignoreUnknownIndexOptions", FieldType::kFlag},
                                          {"commitQuorum"}};
constexpr Field kDropIndexesFields[] = {{"index", FieldType::kAny, true}};
// With no access control, every database and collection is an authorized one.
constexpr Field kListDatabasesFields[] = {{"filter", FieldType::kDocument},
                                          {"nameOnly", FieldType::kFlag},
                                          {"authorizedDatabases", FieldType::kFlag}};
constexpr Field kListCollectionsFields[] = {{"filter", FieldType::kDocument},
                                            {"nameOnly", FieldType::kFlag},
                                            {"authorizedCollections", FieldType::kFlag},
                                            {"cursor", FieldType::kDocument}};
constexpr Field kListIndexesFields[] = {{"cursor", FieldType::kDocument}};

constexpr Privilege kDefineCollection{Action::kDefine, Scope::kCollection};
constexpr Privilege kInspectCollection{Action::kInspect, Scope::kCollection};
constexpr Privilege kInspectDatabase{Action::kInspect, Scope::kDatabase};

constexpr Command<Server> kCommands[] = {
    {"create", "Creates a collection.", kDefineCollection, Access::kWrite, kCreateFields,
     run_create},
    {"collMod", "Changes a collection's options.", kDefineCollection, Access::kWrite,
     kCollModFields, run_coll_mod},
    {"drop",
     "Drops a collection.",
     kDefineCollection,
     Access::kWrite,
     {},
     pass_on<&DataService::drop_collection>},
    {"dropDatabase",
     "Drops a database.",
     {Action::kDefine, Scope::kDatabase},
     Access::kWrite,
     {},
     pass_on<&DataService::drop_database>},
    {"createIndexes", "Builds indexes.", kDefineCollection, Access::kWrite, kCreateIndexesFields,
     pass_on<&DataService::create_indexes>},
    {"dropIndexes", "Drops indexes.", kDefineCollection, Access::kWrite, kDropIndexesFields,
     pass_on<&DataService::drop_indexes>},
    {"collStats", "Gives a collection's sizes.", kInspectCollection, Access::kRead, kScaleFields,
     pass_on<&DataService::collection_stats>},
    {"dbStats", "Gives a database's sizes.", kInspectDatabase, Access::kRead, kScaleFields,
     pass_on<&DataService::database_stats>},
    {"dbstats", "Gives a database's sizes.", kInspectDatabase, Access::kRead, kScaleFields,
     pass_on<&DataService::database_stats>},
    {"listDatabases",
     "Lists the databases.",
     {Action::kInspect, Scope::kCluster},
     Access::kRead,
     kListDatabasesFields,
     run_list_databases},
    {"listCollections", "Lists a database's collections.", kInspectDatabase, Access::kRead,
     kListCollectionsFields, run_list_collections},
    {"listIndexes", "Lists a collection's indexes.", kInspectCollection, Access::kRead,
     kListIndexesFields, run_list_indexes},
};

}  // namespace

void add_catalog_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
