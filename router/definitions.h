#pragma once

#include "router/errand.h"
#include "server/commands/command.h"

// DataService's members of the same names, on a router.
namespace ostraca::router {

Document create_collection(RoutingCache& cache, Context& context, const Arguments& args);
Document modify_collection(RoutingCache& cache, Context& context, const Arguments& args);
Document drop_collection(RoutingCache& cache, Context& context, const Arguments& args);
Document rename_collection(RoutingCache& cache, Context& context, const Arguments& args);
Document compact(RoutingCache& cache, Context& context, const Arguments& args);
Document validate(RoutingCache& cache, Context& context, const Arguments& args);
// For convertToCapped and cloneCollectionAsCapped.
Document cap_collection(RoutingCache& cache, Context& context, const Arguments& args);
Document drop_database(RoutingCache& cache, Context& context, const Arguments& args);
Document create_indexes(RoutingCache& cache, Context& context, const Arguments& args);
Document drop_indexes(RoutingCache& cache, Context& context, const Arguments& args);
std::vector<Document> list_collections(RoutingCache& cache, Context& context,
                                       const Arguments& args);
std::vector<Document> list_indexes(RoutingCache& cache, Context& context, const Arguments& args);

}  // namespace ostraca::router
