#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

// cluster::CheckMetadata: compares the catalog with each shard's own, a database at a time, with
// that database's operations kept out.
Document check_metadata(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
