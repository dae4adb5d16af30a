#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

// Serves cluster::RefreshViews.
Document refresh_views(Runner& runner, const Arguments& args);

// The part of that which does not wait for builds. Returns the shards that it has told.
std::vector<std::string> spread_rollups(Runner& runner, const Namespace& source);

}  // namespace ostraca::configsvr
