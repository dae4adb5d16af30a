#pragma once

#include "server/cluster/routing_cache.h"
#include "server/commands/command.h"

namespace ostraca::router {

// The commands that are about the router itself.
void add_router_commands(CommandTable& table, cluster::RoutingCache& cache);

}  // namespace ostraca::router
