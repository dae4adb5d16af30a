#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

// Collections that are already sharded.
namespace ostraca::configsvr {

extern const OperationKind kDropCollection;
extern const OperationKind kCreateIndexes;
extern const OperationKind kDropIndexes;
extern const OperationKind kModifyCollection;

// The commands of the same names.
Document fetch_collection(Runner& runner, const Arguments& args);
Document change_sharded_collection(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
