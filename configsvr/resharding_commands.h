#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

// The commands of the same names.
Document reshard_collection(Runner& runner, const Arguments& args);
Document unshard_collection(Runner& runner, const Arguments& args);
Document move_collection(Runner& runner, const Arguments& args);
Document abort_reshard_collection(Runner& runner, const Arguments& args);
Document abort_unshard_collection(Runner& runner, const Arguments& args);
Document abort_move_collection(Runner& runner, const Arguments& args);
Document commit_reshard_collection(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
