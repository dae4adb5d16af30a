#pragma once

#include "router/errand.h"
#include "server/query/environment.h"

namespace ostraca::router {

// The documents of a first stage such as $collStats: those of every shard that has the collection,
// each with the shard's name added. $shardedDataDistribution is worked out from them.
// Sessions, and $currentOp with localOps, are this router's own.
std::vector<Document> gather_node_source(Server& server, RoutingCache& cache,
                                         const query::NodeSourceRequest& request,
                                         DocumentView read_preference);

}  // namespace ostraca::router
