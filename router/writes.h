#pragma once

#include "router/errand.h"
#include "server/commands/write_request.h"

namespace ostraca::router {

class Transactions;

// DataService::write() on a router.
WriteResult route_write(RoutingCache& cache, Transactions& transactions, Context& context,
                        const Arguments& args, const WriteRequest& request);

}  // namespace ostraca::router
