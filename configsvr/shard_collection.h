#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kShardCollection;

Document shard_collection(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
