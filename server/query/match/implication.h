#pragma once

#include "server/query/match/filter.h"

namespace ostraca::query {

// True only if every document that `filter` matches also matches `condition`. It may miss an
// implication, and understands only the operators that a partial index allows in `condition`.
bool implies(const Filter& filter, const Filter& condition);

}  // namespace ostraca::query
