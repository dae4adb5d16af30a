#include "router/router_commands.h"

#include "server/auth/rules.h"
#include "server/commands/cursor_reply.h"
#include "server/query/environment.h"

namespace ostraca::router {
namespace {

using cluster::RoutingCache;

Document run_is_db_grid(RoutingCache& /*cache*/, Context& /*context*/, const Arguments& /*args*/) {
  return {{"isdbgrid", 1}, {"hostname", net::host_name()}};
}

// The subject may name a database or a collection; for a collection its whole database goes.
Document run_flush_router_config(RoutingCache& cache, Context& /*context*/, const Arguments& args) {
  if (args.subject().is_string()) {
    const std::string_view name = args.subject().as_string();
    cache.forget(name.substr(0, name.find('.')));
  } else {
    cache.forget_all();
  }
  return {{"flushed", true}};
}

// Shells recognise a router by this reply, which has no error code.
Document run_repl_set_get_status(RoutingCache& /*cache*/, Context& /*context*/,
                                 const Arguments& /*args*/) {
  throw Error(ErrorCode::kOk, "replSetGetStatus is not supported through mongos",
              Document{{"info", "mongos"}});
}

// On admin it checks the whole cluster.
Document run_check_metadata(RoutingCache& cache, Context& context, const Arguments& args) {
  const bool names_collection = args.subject().is_string();
  const bool whole_cluster = args.database() == "admin";
  if (!names_collection && args.subject().to_exact_long() != 1) {
    fail(ErrorCode::kBadValue, "{} takes the name of a collection, or 1", args.name());
  }
  if (names_collection && whole_cluster) {
    fail(ErrorCode::kInvalidNamespace, "On admin, {} takes no collection", args.name());
  }
  Namespace ns =
      names_collection ? args.collection() : Namespace(args.database(), query::kNoCollection);
  const FirstBatch first_batch =
      args.has("cursor") ? FirstBatch::of_cursor_field(args) : FirstBatch();
  const cluster::CheckMetadata request{std::string(whole_cluster ? "" : ns.database()),
                                       std::string(names_collection ? ns.collection() : ""),
                                       args.flag("checkIndexes")};
  const Document reply = cache.config().run(request.encode());
  const std::vector<DocumentView> found =
      Fields(reply, request.kName).documents(request.kReplyField);
  return reply_with_documents(context, std::move(ns), {found.begin(), found.end()}, first_batch);
}

constexpr Field kCheckMetadataFields[] = {{.name = "checkIndexes", .type = FieldType::kFlag},
                                          {.name = "cursor", .type = FieldType::kDocument}};

constexpr Command<RoutingCache> kCommands[] = {
    {.name = "checkMetadataConsistency",
     .help = "Lists where the config servers' catalog and the shards' own differ.",
     .privilege = {Action::kCheckMetadataConsistency, Scope::kDatabase,
                   auth::rules::check_metadata},
     .access = Access::kRead,
     .fields = kCheckMetadataFields,
     .run = run_check_metadata},
    {.name = "isdbgrid",
     .help = "Succeeds only on a router.",
     .privilege = {Action::kAnyUser, Scope::kDatabase},
     .run = run_is_db_grid},
    {.name = "flushRouterConfig",
     .help = "Forgets the cached placement of one database, or of all.",
     .privilege = {Action::kFlushRouterConfig, Scope::kCluster},
     .run = run_flush_router_config},
    {.name = "replSetGetStatus",
     .help = "Fails: a router is not a member of a replica set.",
     .privilege = {Action::kReplSetGetStatus, Scope::kCluster},
     .fields = kAnyFields,
     .run = run_repl_set_get_status},
};

}  // namespace

void add_router_commands(CommandTable& table, RoutingCache& cache) { table.add(kCommands, cache); }

}  // namespace ostraca::router
