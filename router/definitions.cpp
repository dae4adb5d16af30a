#include "router/definitions.h"

#include "proto/all_but.h"
#include "router/catalog_listing.h"
#include "router/profiling.h"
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
  for (; routing.table() != nullptr; routing.refresh()) {
    const Target& target = routing.table()->any_owner();
    RemoteReply reply = Errand::read(command, context.read_preference).ask(target);
    if (is_stale(reply)) continue;
    take_note(context, reply);
    return drain(target, std::move(reply));
  }
  return std::nullopt;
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

// Runs it on each shard of the collection, and gives their replies by their addresses.
Document run_on_each(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  for (Routing routing(cache, ns, IfNoDatabase::kReturnNull); routing.table() != nullptr;
       routing.refresh()) {
    const std::span<const Target> targets = routing.table()->targets();
    const std::vector<RemoteReply> replies =
        Errand::read(args.all(), context.read_preference).ask_all(targets);
    if (any_stale(replies)) continue;
    Builder raw;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      raw.open_document(targets[i].shard->connection_string().to_string());
      raw.add_all(relay(context, replies[i])).add("ok", 1.0).close();
    }
    return raw.finish();
  }
  fail_no_collection(ns);
}

// Finishes a shard's change of materialized views, if its reply tells of one.
Document refresh_views(RoutingCache& cache, Context& context, Document reply) {
  if (!reply.has(cluster::kViewSourcesField)) return reply;
  for (const std::string_view source : Fields(reply, "reply").strings(cluster::kViewSourcesField)) {
    const Document command = cluster::RefreshViews{Namespace::parse(source)}.encode();
    relay(context, Errand::write(context, command, Retry::kAlways).ask({&cache.config()}));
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

Document create_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  ns.require_creatable();
  if (ns.collection() == Profiler::kCollection) return define_profiles(cache, context, args);
  // If it is sharded already, any of its shards can say whether the options agree.
  for (Routing routing(cache, ns, IfNoDatabase::kCreate);; routing.refresh()) {
    const RemoteReply reply =
        Errand::write(context, args.all(), Retry::kAlways).ask(routing.table()->any_owner());
    if (!is_stale(reply)) return refresh_views(cache, context, relay(context, reply));
  }
}

Document modify_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  return refresh_views(cache, context, change_existing(cache, context, args));
}

Document drop_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  if (args.subject().identical(Profiler::kCollection)) return define_profiles(cache, context, args);
  // Resharding and moveCollection give a collection a new id, perhaps while its drop waits.
  while (true) {
    std::optional<Document> reply = try_drop(cache, context, args);
    if (reply) return refresh_views(cache, context, std::move(*reply));
  }
}

Document rename_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  const RenameRequest request = RenameRequest::parse(args.all());
  // A cached placement must not be the reason to refuse it.
  if (request.from.database() != request.to.database()) {
    cache.forget(request.from.database());
    cache.forget(request.to.database());
  }
  for (Routing source(cache, request.from, IfNoDatabase::kReturnNull); source.table() != nullptr;
       source.refresh()) {
    place_database(cache, request.to.database(), source.table()->any_owner());
    Routing target(cache, request.to, IfNoDatabase::kCreate);
    const RemoteReply reply =
        try_rename(cache, context, args, request.from, *source.table(), *target.table());
    if (!is_stale(reply)) return relay(context, reply);
    target.refresh();
  }
  fail_no_collection(request.from);
}

Document cap_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  return run_once(cache, context, args);
}

Document compact(RoutingCache& cache, Context& context, const Arguments& args) {
  const std::string_view field = args.flag("dryRun") ? "estimatedBytesFreed" : "bytesFreed";
  std::int64_t bytes = 0;
  for (const Element& shard : run_on_each(cache, context, args)) {
    bytes += shard.value.as_document()[field].to_long();
  }
  return {{field, Value::narrowest(bytes)}};
}

Document validate(RoutingCache& cache, Context& context, const Arguments& args) {
  const Document raw = run_on_each(cache, context, args);
  bool valid = true;
  for (const Element& shard : raw) valid = valid && shard.value.as_document()["valid"].truthy();
  Builder out;
  if (raw.view().count() == 1) {
    add_all_but(out, all_but(raw.view().front().value.as_document(), "ok"), "valid");
  }
  return out.add("raw", raw).add("valid", valid).finish();
}

Document drop_database(RoutingCache& cache, Context& context, const Arguments& args) {
  if (is_internal_database(args.database())) {
    fail(ErrorCode::kIllegalOperation, "Cannot drop the {} database", args.database());
  }
  cache.forget(args.database());
  const RoutingCache::Table table = cache.find(args.database(), {}, IfNoDatabase::kReturnNull);
  if (table == nullptr) return {};
  const Document command =
      cluster::DropDatabase{std::string(args.database()), *table->any_owner().version}.encode();
  const RemoteReply reply = Errand::write(context, command, Retry::kAlways).ask({&cache.config()});
  cache.forget(args.database());
  if (!reply.error) remove_profiles(cache, args.database());
  return relay(context, reply);
}

Document create_indexes(RoutingCache& cache, Context& context, const Arguments& args) {
  return *change_collection(cache, context, args, IfNoDatabase::kCreate);
}

Document drop_indexes(RoutingCache& cache, Context& context, const Arguments& args) {
  return change_existing(cache, context, args);
}

std::vector<Document> list_collections(RoutingCache& cache, Context& context,
                                       const Arguments& args) {
  const Value name = args.document_or_empty("filter")["name"];
  const Document command{{"listCollections", 1},
                         {"filter", Document{{"name", name.is_string() ? name : Value()}}},
                         {"$db", args.database()}};
  return list(Routing(cache, args.database(), {}, IfNoDatabase::kReturnNull), context, command)
      .value_or(std::vector<Document>());
}

std::vector<Document> list_indexes(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  const Document command{{"listIndexes", ns.collection()},
                         {"includeBuildUUIDs", args["includeBuildUUIDs"]},
                         {"includeIndexBuildInfo", args["includeIndexBuildInfo"]},
                         {"$db", ns.database()}};
  auto indexes = list(Routing(cache, ns, IfNoDatabase::kReturnNull), context, command);
  if (!indexes) fail_no_collection(ns);
  return std::move(*indexes);
}

}  // namespace ostraca::router
