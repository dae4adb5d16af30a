#pragma once

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

struct GroupSpec;

// A $group that keeps its own spec, for the stages that are shorthand for one.
StagePtr make_group_stage(Document spec, const Environment& environment);

const GroupSpec* group_spec_of(const Stage& stage);  // Null unless it is a $group or half of one.

}  // namespace ostraca::query
