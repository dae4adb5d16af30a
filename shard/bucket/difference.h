#pragma once

#include <deque>
#include <vector>

#include "shard/bucket/measurements.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// The measurements that some buckets have lost and gained. What sealing has only moved from one to
// another is in neither list.
struct BucketDifference {
  // Takes some ids off the front of `changed`, which are of keys in the collection's table.
  BucketDifference(const Collection& collection, const Snapshot& before, const Snapshot& after,
                   std::deque<RecordId>& changed);

  std::vector<DocumentView> lost;
  std::vector<DocumentView> gained;
  Arena arena;
};

}  // namespace ostraca::shard
