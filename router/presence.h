#pragma once

#include "server/cluster/replica_set_client.h"

namespace ostraca::router {

// Keeps this router's entry in config.mongos fresh, until the task is interrupted. sh.status()
// lists the routers from there.
[[noreturn]] void report_presence(cluster::ReplicaSetClient& config, std::uint16_t port);

}  // namespace ostraca::router
