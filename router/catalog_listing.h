#pragma once

#include "router/errand.h"
#include "server/query/environment.h"

// What the databases' primary shards list. Each has every collection of its database.
namespace ostraca::router {

// The listCollections entry of one name, or none.
std::vector<Document> describe_name(RoutingCache& cache, const Namespace& ns,
                                    DocumentView read_preference, DocumentView read_concern = {});

// The rows of $listClusterCatalog.
std::vector<Document> list_catalog(RoutingCache& cache, const query::NodeSourceRequest& request,
                                   DocumentView read_preference);

}  // namespace ostraca::router
