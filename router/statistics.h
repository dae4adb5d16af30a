#pragma once

#include "router/errand.h"
#include "server/commands/command.h"

// DataService's members of the same names, on a router: the shards' figures, added up.
namespace ostraca::router {

Document collection_stats(RoutingCache& cache, Context& context, const Arguments& args);
Document database_stats(RoutingCache& cache, Context& context, const Arguments& args);
std::vector<Document> list_databases(RoutingCache& cache, Context& context);

}  // namespace ostraca::router
