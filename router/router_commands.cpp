#include "router/router_commands.h"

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

constexpr Command<RoutingCache> kCommands[] = {
    {.name = "isdbgrid",
     .help = "Succeeds only on a router.",
     .privilege = {Action::kConnect, Scope::kDatabase},
     .run = run_is_db_grid},
    {.name = "flushRouterConfig",
     .help = "Forgets the cached placement of one database, or of all.",
     .privilege = {Action::kManage, Scope::kCluster},
     .run = run_flush_router_config},
    {.name = "replSetGetStatus",
     .help = "Fails: a router is not a member of a replica set.",
     .privilege = {Action::kInspect, Scope::kCluster},
     .fields = kAnyFields,
     .run = run_repl_set_get_status},
};

}  // namespace

void add_router_commands(CommandTable& table, RoutingCache& cache) { table.add(kCommands, cache); }

}  // namespace ostraca::router
