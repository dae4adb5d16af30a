#pragma once

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

// A $group that keeps its own spec, for the stages that are shorthand for one.
StagePtr make_group_stage(Document spec, const Environment& environment);

}  // namespace ostraca::query
