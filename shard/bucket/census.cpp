#include "shard/bucket/census.h"

#include "server/net/task.h"
#include "shard/bucket/bucket_cursor.h"

namespace ostraca::shard {

Census take_census(const Snapshot& snapshot, const Collection& collection) {
  Census census;
  BucketCursor cursor(snapshot, collection.table);
  for_each_series(snapshot, *collection.series, [&](const Series& series) {
    ++census.series;
    for (cursor.open(series); cursor.next(); net::check_interrupt()) {
      ++census.buckets;
      census.fresh_buckets += cursor.is_fresh() ? 1 : 0;
      census.bucket_bytes += std::ssize(cursor.bytes());
      census.measurements += static_cast<std::int64_t>(cursor.bucket().rows());
    }
  });
  snapshot.require_live(collection.table);
  return census;
}

}  // namespace ostraca::shard
