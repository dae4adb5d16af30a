#pragma once

#include <cstdint>

#include "shard/catalog/collection.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// What a time-series collection holds.
struct Census {
  std::int64_t series = 0;
  std::int64_t buckets = 0;
  std::int64_t fresh_buckets = 0;  // Of those, the ones that are yet to be sealed.
  std::int64_t bucket_bytes = 0;
  std::int64_t measurements = 0;
};

// It visits every bucket, so call it inside net::run_blocking().
Census take_census(const Snapshot& snapshot, const Collection& collection);

}  // namespace ostraca::shard
