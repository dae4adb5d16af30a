#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kMovePrimary;

// Moves the views, and the collections that are not in config.collections. They keep their ids.
Document move_primary(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
