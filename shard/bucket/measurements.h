#pragma once

#include <optional>
#include <span>
#include <vector>

#include "shard/bucket/series.h"

// Between buckets and lists of whole measurements, for the code that writes them.
namespace ostraca::shard {

struct Measurement {
  std::int64_t time = 0;
  DocumentView document;
};
using Measurements = std::vector<Measurement>;

// Throws Error(BadValue) if the document has no time.
Measurement measurement_of(const TimeSeries& definition, DocumentView document);
void sort_by_time(Measurements& rows);  // Stable.

// Appends a bucket's rows, which then lie in the arena.
void unpack(const TimeSeries& definition, const Bucket& bucket, Value meta, Arena& arena,
            Measurements& rows);

// How rows that need several buckets are shared out.
enum class Cut : bool {
  kFull,  // The last has what is left over, and room for later rows.
  kEven,  // Each has room for late ones.
};

struct PackedBucket {
  // `unordered` is kUnorderedNumber, or zero for a writer that holds the lock of the series' name.
  std::string key(TableId table, SeriesId series, std::uint64_t number,
                  std::uint64_t unordered) const;

  Buffer bytes;
  TimeRange times;
  BucketKey::Kind kind = BucketKey::Kind::kSealed;
};

// The rows are in time order.
std::vector<PackedBucket> pack(const TimeSeries& definition, std::span<const Measurement> rows,
                               Cut cut = Cut::kFull);

// The bucket for the same rows with another meta value. Empty if they have to be packed anew.
std::optional<PackedBucket> relabel(const Bucket& bucket, Value old_meta, Value new_meta);

}  // namespace ostraca::shard
