#pragma once

#include "configsvr/runner.h"
#include "server/cluster/shard_key.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kShardCollection;

// The fields unique and collation, of a command that sets a key.
void check_key_options(const Arguments& args, const cluster::ShardKey& key);

Document shard_collection(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
