#pragma once

#include "router/errand.h"
#include "server/commands/command.h"

namespace ostraca::router {

// The router's side of server/commands/staging.h.
void add_staging_command(CommandTable& table, RoutingCache& cache);

}  // namespace ostraca::router
