#pragma once

#include <span>

#include "server/query/match/filter.h"

namespace ostraca::query {

// Matches what all of them match. Joining them two at a time would copy the earlier ones each time.
Filter conjunction(std::span<const Filter> filters);

}  // namespace ostraca::query
