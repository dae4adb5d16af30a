#pragma once

#include "router/errand.h"
#include "server/commands/query.h"

namespace ostraca::router {

// A capped collection is never sharded, so one shard runs the whole of a tailable find.
void open_tailable(RoutingCache& cache, Context& context, Query& query);

}  // namespace ostraca::router
