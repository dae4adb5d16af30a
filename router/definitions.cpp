#include "router/definitions.h"

namespace ostraca::router {
namespace {

// Runs the client's command where the collection is: on its one shard, or on all of them through
// the config primary, which keeps that apart from migrations. Empty if there is no such database.
std::optional<Document> change_collection(RoutingCache& cache, Context& context,
                                          const Arguments& args, IfNoDatabase if_none) {
  const Namespace ns = args.collection();
  for (Routing routing(cache, ns, if_none); routing.table() != nullptr; routing.refresh()) {
    RemoteReply reply;
    // In a transaction, any one shard can say that the indexes exist, or refuse new ones.
    if (routing.table()->key() == nullptr || context.transaction) {
      reply = Errand::write(context, args.all(), Retry::kAlways).ask(routing.table()->any_owner());
    } else {
      const Document command = cluster::ChangeShardedCollection{ns, Document(args.all())}.encode();
      reply = Errand::write(context, command, Retry::kAlways).ask({&cache.config()});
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

}  // namespace

Document create_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  ns.require_creatable();
  // If it is sharded already, any of its shards can say whether the options agree.
  for (Routing routing(cache, ns, IfNoDatabase::kCreate);; routing.refresh()) {
    const RemoteReply reply =
        Errand::write(context, args.all(), Retry::kAlways).ask(routing.table()->any_owner());
    if (!is_stale(reply)) return relay(context, reply);
  }
}

Document modify_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  return change_existing(cache, context, args);
}

Document drop_collection(RoutingCache& cache, Context& context, const Arguments& args) {
  return change_collection(cache, context, args, IfNoDatabase::kReturnNull).value_or(Document());
}

Document drop_database(RoutingCache& cache, Context& context, const Arguments& args) {
  if (is_internal_database(args.database())) {
    fail(ErrorCode::kIllegalOperation, "Cannot drop the {} database", args.database());
  }
  const Document command = cluster::DropDatabase{std::string(args.database())}.encode();
  const RemoteReply reply = Errand::write(context, command, Retry::kAlways).ask({&cache.config()});
  cache.forget(args.database());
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
  const Document command{
      {"listCollections", 1}, {"filter", args["filter"]}, {"$db", args.database()}};
  return list(Routing(cache, args.database(), {}, IfNoDatabase::kReturnNull), context, command)
      .value_or(std::vector<Document>());
}

std::vector<Document> list_indexes(RoutingCache& cache, Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  const Document command{{"listIndexes", ns.collection()}, {"$db", ns.database()}};
  auto indexes = list(Routing(cache, ns, IfNoDatabase::kReturnNull), context, command);
  if (!indexes) fail_no_collection(ns);
  return std::move(*indexes);
}

}  // namespace ostraca::router
