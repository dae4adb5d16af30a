#pragma once

#include "router/errand.h"
#include "server/commands/query.h"

namespace ostraca::router {

// Sets query.feed and query.source, from the events of every shard that there is or will be.
void open_change_stream(RoutingCache& cache, Context& context, Query& query);

}  // namespace ostraca::router
