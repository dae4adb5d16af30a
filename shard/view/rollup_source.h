#pragma once

#include <memory>
#include <optional>

#include "server/query/pipeline/pipeline.h"
#include "shard/planner/scan_source.h"

namespace ostraca::shard {

struct KeptGroups {
  std::unique_ptr<query::Source> rows;  // What the scan and the stages through the $group give.
  query::Pipeline rest;
};

// For a pipeline that is read through a materialized view, of which this node runs `part`: all of
// it, or the shards' part. Empty if it has to scan after all: the rollup is absent or not ready,
// some document is uncounted, or there is a hint.
std::optional<KeptGroups> open_kept_groups(const Engine& engine, const ReadScope& scope,
                                           const query::Pipeline& whole,
                                           const query::Pipeline& part);

}  // namespace ostraca::shard
