#pragma once

#include "server/query/match/filter.h"
#include "server/query/match/intervals.h"

// What a filter says about the keys of the documents that it matches, for choosing index ranges
// and shards. Keys are those of for_each_key(), with null for a missing value.
namespace ostraca::query {

// One field of an index or of a shard key.
struct KeyField {
  const FieldPath& path;
  bool multikey = false;               // Some document may have an array along the path.
  const Collator* collator = nullptr;  // The one that the keys are encoded with.
};

struct Bounds {
  // Every matching document has at least one key in here.
  IntervalSet keys;
  // A document with a key in `keys` passes every conjunct that without_path() removes.
  bool exact = false;
};

// The bounds of two multikey fields below one array cannot be used together in a compound index:
// different elements may satisfy them.
Bounds bounds_for(const Filter& filter, const KeyField& field);

// The filter less the conjuncts that look only at this path: what is left to check after a scan of
// exact bounds.
Filter without_path(const Filter& filter, const FieldPath& path);

// True only if every matching document has a value at the path, so that a sparse index holds it.
bool requires_field(const Filter& filter, const FieldPath& path);

}  // namespace ostraca::query
