#pragma once

#include <memory>
#include <span>

#include "proto/document.h"
#include "server/cluster/key_ranges.h"

namespace ostraca::query {
class Materialization;
class Stage;
}  // namespace ostraca::query

namespace ostraca::shard {

// The groups that may pass the filters among the stages after a $group, of those with no array in
// their key: by equality on the whole _id, or on its leading fields and then a range of the next.
struct GroupBounds {
  GroupBounds(const query::Materialization& plan,
              std::span<const std::shared_ptr<const query::Stage>> later_stages);

  cluster::KeyRanges keys;
  Document explained;  // The intervals of each field that narrows them.
};

}  // namespace ostraca::shard
