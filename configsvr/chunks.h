#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

// The commands of the same names.
Document split(Runner& runner, const Arguments& args);
Document merge_chunks(Runner& runner, const Arguments& args);
Document merge_all_chunks_on_shard(Runner& runner, const Arguments& args);
Document clear_jumbo_flag(Runner& runner, const Arguments& args);
Document move_chunk(Runner& runner, const Arguments& args);
Document move_range(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
