#pragma once

#include "router/errand.h"
#include "server/commands/query.h"

namespace ostraca::router {

// DataService::explain() on a router: the shards' answers, in the shape that mongos gives them.
Document explain_query(RoutingCache& cache, Context& context, const Arguments& args, Query& query,
                       query::Verbosity verbosity);

}  // namespace ostraca::router
