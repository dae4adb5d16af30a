#pragma once

#include <optional>

#include "shard/planner/shortcut.h"

namespace ostraca::shard {

// Stands in for the scan and the stages through the $group.
// For a pipeline that is read through a materialized view, of which this node runs `part`: all of
// it, or the shards' part. Empty if it has to scan after all: the rollup is absent or not ready,
// some document is uncounted, or there is a hint.
std::optional<Shortcut> open_kept_groups(const Engine& engine, const ReadScope& scope,
                                         const query::Pipeline& whole, const query::Pipeline& part);

}  // namespace ostraca::shard
