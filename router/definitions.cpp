// The members of RouterData that make, change, drop and list collections and indexes.

#include "proto/all_but.h"
#include "router/catalog_listing.h"
#include "router/data_service.h"
#include "router/profiling.h"
#include "router/transactions.h"
#include "server/cluster/view_messages.h"
#include "server/commands/rename_request.h"
#include "server/monitoring/profiler.h"

namespace ostraca::router {
namespace {

// Runs the client's command where the collection is: on its one shard, or on all of them through
// the config primary, which keeps that apart from migrations. Empty if there is no such database.
std::optional<Document> change_collection(RoutingCache& cache, Context& context,
                                          const Arguments& args, IfNoDatabase if_none,
                                          Retry retry = Retry::kAlways) {
  const Namespace ns = args.collection();
  for (Routing routing(cache, ns, if_none); routing.table() != nullptr; routing.refresh()) {
    RemoteReply reply;
    // In a transaction, any one shard can say that the indexes exist, or refuse new ones.
    if (!routing.table()->uuid() || context.transaction) {
      reply = Errand::write(context, args.all(), retry).ask(routing.table()->any_owner());
    } else {
      const Document command = cluster::ChangeShardedCollection{ns, Document(args.all())}.encode();
      reply = Errand::write(context, command, retry).ask({&cache.config()});
    }
    if (!is_stale(reply)) return relay(context, reply);
  }
  return std::nullopt;
}

// Empty if there is no such database.
std::optional<std::vector<Document>> list(Routing routing, Context& context, DocumentView command) {
  std::optional<RemoteReply> reply =
      Errand::read(command, context.read_preference).ask_any_owner(routing);
  if (!reply) return std::nullopt;
  take_note(context, *reply);
  return drain(routing.table()->any_owner(), std::move(*reply));
}

[[noreturn]] void fail_no_collection(const Namespace& ns) {
  fail(ErrorCode::kNamespaceNotFound, "ns does not exist: {}", ns.full());
}

Document change_existing(RoutingCache& cache, Context& context, const Arguments& args) {
  std::optional<Document> reply =
      change_collection(cache, context, args, IfNoDatabase::kReturnNull);
  if (!reply) fail_no_collection(args.collection());
  return std::move(*reply);
}

// Runs a command that must not be repeated on a shard of the collection.
Document run_once(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  for (Routing routing(cache, ns, IfNoDatabase::kReturnNull); routing.table() != nullptr;
       routing.refresh()) {
    const RemoteReply reply =
        Errand::write(context, args.all(), Retry::kIfNotRun).ask(routing.table()->any_owner());
    // It may be about the command's other name.
    if (!is_stale(reply) || !reply.body["ns"].identical(ns.full())) return relay(context, reply);
  }
  fail_no_collection(ns);
}

// Finishes a shard's change of materialized views, if its reply tells of one.
Document refresh_views(RoutingCache& cache, Context& context, Document reply) {
  if (!reply.has(cluster::kViewSourcesField)) return reply;
  for (const std::string_view source : Fields(reply, "reply").strings(cluster::kViewSourcesField)) {
    const Document command = cluster::RefreshViews{Namespace::parse(source)}.encode();
    relay_to_config(cache.config(), context, command);
  }
  return all_but(reply, cluster::kViewSourcesField);
}

// A new database is placed beside the source, so that no document has to travel.
void place_database(RoutingCache& cache, std::string_view database, const Target& beside) {
  if (cache.find(database, {}, IfNoDatabase::kReturnNull) != nullptr) return;
  const Document command{
      {"enableSharding", database}, {"primaryShard", beside.shard->name()}, {"$db", "admin"}};
  const RemoteReply reply = Errand::read(command, {}).ask({&cache.config()});
  if (!reply.failed_with(ErrorCode::kNamespaceExists)) reply.require_ok();
}

// Two unsharded collections are one shard's affair. Otherwise the config primary directs it.
RemoteReply try_rename(RoutingCache& cache, Context& context, const Arguments& args,
                       const Namespace& from, const RoutingTable& source,
                       const RoutingTable& target) {
  if (source.uuid() || target.uuid()) {
    const Document command = cluster::ChangeShardedCollection{from, Document(args.all())}.encode();
    return Errand::write(context, command, Retry::kIfNotRun).ask({&cache.config()});
  }
  if (source.any_owner().shard != target.any_owner().shard) {
    fail(ErrorCode::kCommandFailed, "A rename needs both databases to be on the same shard");
  }
  return Errand::write(context, args.all(), Retry::kIfNotRun).ask(source.any_owner());
}

// The drop names the collection that has the name now, so that repeating it after a failover cannot
// remove one that has been made since. Empty if the name has had another id before any drop ran.
std::optional<Document> try_drop(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  const std::vector<Document> found = describe_name(cache, ns, {});
  const Value uuid = found.empty() ? Value() : found.front()["info"].as_document()["uuid"];
  require_uuid(ns, expected_uuid(args),
               uuid.is_uuid() ? std::optional(uuid.as_uuid()) : std::nullopt);
  if (found.empty()) return Document();
  if (!uuid.is_uuid()) return run_once(cache, context, args);
  Builder command;
  add_all_but(command, args.all(), "collectionUUID");
  const Arguments tied(command.add("collectionUUID", uuid).finish_view(), args.database());
  for (Retry retry = Retry::kIfNotRun;; retry = Retry::kAlways) {
    const bool may_have_run = retry == Retry::kAlways;
    try {
      return change_collection(cache, context, tied, IfNoDatabase::kReturnNull, retry)
          .value_or(Document());
    } catch (const Error& error) {
      if (error.code() == kCollectionUuidMismatch) {
        return may_have_run ? std::optional(Document()) : std::nullopt;
      }
      if (may_have_run || !is_retryable(error.code())) throw;
    }
  }
}

}  // namespace

Document RouterData::create_collection(Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  ns.require_creatable();
  if (ns.collection() == Profiler::kCollection) return define_profiles(cache_, context, args);
  // If it is sharded already, any of its shards can say whether the options agree.
  Document reply;
  run_statement(context, [&] {
    Routing routing(cache_, ns, IfNoDatabase::kCreate);
    const Errand errand = Errand::write(context, args.all(), Retry::kAlways);
    reply = refresh_views(cache_, context, relay(context, *errand.ask_any_owner(routing)));
  });
  return reply;
}

Document RouterData::modify_collection(Context& context, const Arguments& args) {
  return refresh_views(cache_, context, change_existing(cache_, context, args));
}

Document RouterData::drop_collection(Context& context, const Arguments& args) {
  if (args.subject().identical(Profiler::kCollection))
    return define_profiles(cache_, context, args);
  // Resharding and moveCollection give a collection a new id, perhaps while its drop waits.
  while (true) {
    std::optional<Document> reply = try_drop(cache_, context, args);
    if (reply) return refresh_views(cache_, context, std::move(*reply));
  }
}

Document RouterData::rename_collection(Context& context, const Arguments& args) {
  const RenameRequest request = RenameRequest::parse(args.all());
  // A cached placement must not be the reason to refuse it.
  if (request.from.database() != request.to.database()) {
    cache_.forget(request.from.database());
    cache_.forget(request.to.database());
  }
  for (Routing source(cache_, request.from, IfNoDatabase::kReturnNull); source.table() != nullptr;
       source.refresh()) {
    place_database(cache_, request.to.database(), source.table()->any_owner());
    Routing target(cache_, request.to, IfNoDatabase::kCreate);
    const RemoteReply reply =
        try_rename(cache_, context, args, request.from, *source.table(), *target.table());
    if (!is_stale(reply)) return relay(context, reply);
    target.refresh();
  }
  fail_no_collection(request.from);
}

Document RouterData::convert_to_capped(Context& context, const Arguments& args) {
  return run_once(cache_, context, args);
}

Document RouterData::clone_as_capped(Context& context, const Arguments& args) {
  return run_once(cache_, context, args);
}

Document RouterData::compact(Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  Routing routing(cache_, ns, IfNoDatabase::kReturnNull);
  const std::vector<Document> answers = relay_to_holders(routing, context, args);
  if (answers.empty()) fail_no_collection(ns);
  const std::string_view field = args.flag("dryRun") ? "estimatedBytesFreed" : "bytesFreed";
  std::int64_t bytes = 0;
  for (const Document& answer : answers) bytes += answer[field].to_long();
  return {{field, Value::narrowest(bytes)}};
}

Document RouterData::validate(Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  Routing routing(cache_, ns, IfNoDatabase::kReturnNull);
  const std::vector<Document> answers = relay_to_holders(routing, context, args);
  if (answers.empty()) fail_no_collection(ns);
  bool valid = true;
  for (const Document& answer : answers) valid = valid && answer["valid"].truthy();
  Builder out;
  if (answers.size() == 1) add_all_but(out, answers.front(), "valid");
  return out.add("raw", by_address(routing.table()->targets(), answers))
      .add("valid", valid)
      .finish();
}

Document RouterData::drop_database(Context& context, const Arguments& args) {
  if (is_internal_database(args.database())) {
    fail(ErrorCode::kIllegalOperation, "Cannot drop the {} database", args.database());
  }
  cache_.forget(args.database());
  const RoutingCache::Table table = cache_.find(args.database(), {}, IfNoDatabase::kReturnNull);
  if (table == nullptr) return {};
  const Document command =
      cluster::DropDatabase{std::string(args.database()), *table->any_owner().version}.encode();
  const RemoteReply reply = Errand::write(context, command, Retry::kAlways).ask({&cache_.config()});
  cache_.forget(args.database());
  if (!reply.error) remove_profiles(cache_, args.database());
  return relay(context, reply);
}

Document RouterData::create_indexes(Context& context, const Arguments& args) {
  Document reply;
  run_statement(context,
                [&] { reply = *change_collection(cache_, context, args, IfNoDatabase::kCreate); });
  return reply;
}

Document RouterData::drop_indexes(Context& context, const Arguments& args) {
  return change_existing(cache_, context, args);
}

std::vector<Document> RouterData::list_collections(Context& context, const Arguments& args) {
  const Value name = args.document_or_empty("filter")["name"];
  const Document command{{"listCollections", 1},
                         {"filter", Document{{"name", name.is_string() ? name : Value()}}},
                         {"$db", args.database()}};
  return list(Routing(cache_, args.database(), {}, IfNoDatabase::kReturnNull), context, command)
      .value_or(std::vector<Document>());
}

std::vector<Document> RouterData::list_indexes(Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  const Document command{{"listIndexes", ns.collection()},
                         {"includeBuildUUIDs", args["includeBuildUUIDs"]},
                         {"includeIndexBuildInfo", args["includeIndexBuildInfo"]},
                         {"$db", ns.database()}};
  auto indexes = list(Routing(cache_, ns, IfNoDatabase::kReturnNull), context, command);
  if (!indexes) fail_no_collection(ns);
  return std::move(*indexes);
}

}  // namespace ostraca::router
