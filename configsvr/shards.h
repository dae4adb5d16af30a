#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kAddShard;

// The commands of the same names.
Document add_shard(Runner& runner, const Arguments& args);
Document list_shards(Runner& runner, const Arguments& args);

// As the set itself lists them, without admin, config and local.
std::vector<std::string> user_databases_of(cluster::ReplicaSetClient& set);

// Follows every shard and no removed one, and writes changes of their members to config.shards, so
// that a router that starts later can still find them.
void follow_shards(Cluster& cluster);

}  // namespace ostraca::configsvr
