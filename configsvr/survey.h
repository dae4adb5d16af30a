#pragma once

#include "configsvr/operation.h"
#include "server/server.h"

namespace ostraca::configsvr {

// The commands of server/cluster/survey_messages.h, and serverStatus's cluster.
void add_surveys(Server& server, Cluster& cluster);

}  // namespace ostraca::configsvr
