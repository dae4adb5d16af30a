#pragma once

#include "server/query/match/bounds.h"
#include "server/query/match/predicate.h"

namespace ostraca::query {

// The keys of the single values that pass a test with a path. Null also stands for a missing value,
// and an array only for itself. Exact means that no other value has one of these keys.
Bounds bounds_of_values(const Predicate& predicate, const Collator* key_collator);

// The same for one of the comparisons that an expression implies, which cross types.
Bounds bounds_of_implied_comparison(const Predicate& comparison, const Collator* key_collator);

inline Bounds unbounded() { return {IntervalSet::all(), false}; }

}  // namespace ostraca::query
