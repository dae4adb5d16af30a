#pragma once

#include "server/cluster/replica_set_client.h"

namespace ostraca {
class Server;
}

namespace ostraca::router {

// The cluster's users are the config servers'.
void add_user_commands(Server& server, cluster::ReplicaSetClient& config);

// Has the router forget its users whenever they change. Runs until interrupted.
void follow_users(Server& server, cluster::ReplicaSetClient& config);

}  // namespace ostraca::router
