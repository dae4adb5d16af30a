#pragma once

#include <cstdint>

#include "shard/transaction/engine.h"

namespace ostraca::shard {

struct SeriesExpiry {
  std::int64_t deleted = 0;
  std::int64_t next_due = INT64_MAX;  // In milliseconds, as a date.
};

// Whether it is a time series with expireAfterSeconds, or with a TTL index for some of its series.
bool has_expiring_series(const Collection& collection);

// Deletes the buckets of a time-series collection that have wholly expired by `now`. Of a bucket
// that spans more than the collection's bucketMaxSpanSeconds, it deletes the expired part once the
// oldest measurement is that much overdue. It blocks, and makes no change events.
SeriesExpiry expire_series(Engine& engine, const ReadView& view, Date now);

}  // namespace ostraca::shard
