#pragma once

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

// If `second` unwinds what the $lookup `first` found, one stage that does both without building
// the array. Otherwise none.
Stages unwind_in_lookup(const StagePtr& first, const StagePtr& second);

}  // namespace ostraca::query
