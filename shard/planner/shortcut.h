#pragma once

#include <memory>

#include "server/query/pipeline/pipeline.h"
#include "shard/planner/scan_source.h"

namespace ostraca::shard {

// What a pipeline's scan and first stages would give, found without running them.
struct Shortcut {
  std::unique_ptr<query::Source> rows;
  query::Pipeline rest;
};

}  // namespace ostraca::shard
