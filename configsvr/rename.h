#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kRenameCollection;

// For a rename within one database whose source or target is sharded. `command` is the client's.
Document rename_collection(Runner& runner, DocumentView command);

}  // namespace ostraca::configsvr
