#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kUnlistShard;
extern const OperationKind kRemoveShard;

Document remove_shard(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
