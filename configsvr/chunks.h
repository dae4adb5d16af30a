#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kSplit;
extern const OperationKind kMove;

// The commands of the same names.
Document split(Runner& runner, const Arguments& args);
Document move_chunk(Runner& runner, const Arguments& args);
Document move_range(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
