#pragma once

#include "router/transactions.h"

namespace ostraca::router {

// Makes the server's session commands reach this router's transactions, and the shards.
void connect_sessions(Server& server, cluster::RoutingCache& cache, Transactions& transactions);

}  // namespace ostraca::router
