#pragma once

#include "server/cluster/routing_cache.h"
#include "server/process/options.h"

namespace ostraca::router {

// The "host:port" at which other routers can reach this one.
std::string own_address(const Options& options);

// Keeps this router's entry in config.mongos fresh, until the task is interrupted. sh.status()
// lists the routers from there.
[[noreturn]] void report_presence(cluster::ReplicaSetClient& config, const Options& options);

// Reads the list of shards now and then, for ever. A router that still routes to a removed shard,
// which may have been shut down, has no other way to hear of it.
void follow_shards(cluster::RoutingCache& cache);

}  // namespace ostraca::router
