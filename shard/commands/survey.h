#pragma once

#include "server/server.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// What a member adds for /metrics and the dashboard: serverStatus's replication and storage, and on
// a shard the command cluster::SurveyCollections.
void add_surveys(Server& server, Engine& engine);

}  // namespace ostraca::shard
