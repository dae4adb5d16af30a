#pragma once

#include "proto/document.h"
#include "server/cluster/key_ranges.h"

namespace ostraca::query {
class Filter;
class Materialization;
}  // namespace ostraca::query

namespace ostraca::shard {

// The groups that a filter on the output of a $group may match, among those with no array in their
// key: by equality on the whole _id, or on its leading fields and then a range of the next.
struct GroupBounds {
  GroupBounds(const query::Materialization& plan, const query::Filter& filter);

  cluster::KeyRanges keys;
  Document explained;  // The intervals of each field that narrows them.
};

}  // namespace ostraca::shard
