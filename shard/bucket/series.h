#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/function_ref.h"
#include "shard/bucket/bucket.h"
#include "shard/catalog/time_series.h"
#include "shard/storage/keys.h"

// How series lie in a collection's table. Every key has the form of a record's.
//
//   series, 0, last time, first time, number   A sealed bucket. No two overlap in time.
//   series, 0, all ones                        The tail: the latest, which is still growing.
//   series, 1, number                          A fresh bucket: one insert's rows, of any times.
//   0xFF, the meta value                       The series' name. Its value is the id.
//
// An insert adds fresh buckets and reads none; sealing merges them into the others later.
// A plain insert holds the lock of the name, so a series' fresh numbers ascend in the log. Whoever
// changes a bucket that exists holds the lock of the series' record in the directory, its *head*,
// and writes that anew.
namespace ostraca::shard {

class Snapshot;

enum class SeriesId : std::uint64_t {};

// Fresh buckets that are added without the name's lock have this in their number.
inline constexpr std::uint64_t kUnorderedNumber = std::uint64_t{1} << 63;

// A head, whose bytes it refers to.
struct Series {
  static Series read(const TimeSeries& definition, const RecordId& id, DocumentView head);
  static Series of_record(const TimeSeries& definition, SeriesId id, std::string_view value);
  static std::optional<Series> find(const Snapshot& snapshot, const TimeSeries& definition,
                                    SeriesId id, std::string& bytes);
  Document head(const TimeSeries& definition) const;
  std::string to_record(const TimeSeries& definition) const;
  RecordId record() const { return RecordId(static_cast<std::uint64_t>(id)); }

  SeriesId id{};
  Value meta;
  // Every fresh bucket with a lower number has been sealed. Reads start here, rather than walk over
  // the marks that the store keeps of erased keys.
  std::uint64_t floor = 0;
  std::uint64_t edition = 0;  // Differs after each change.
};

void for_each_series(const Snapshot& snapshot, const TimeSeries& definition,
                     FunctionRef<void(const Series&)> visit);

// Both ends are included.
struct TimeRange {
  std::int64_t first = INT64_MIN;
  std::int64_t last = INT64_MAX;

  bool meets(const Bucket& bucket) const {
    return first <= bucket.last_time().millis && bucket.first_time().millis <= last;
  }
  bool holds(const Bucket& bucket) const {
    return first <= bucket.first_time().millis && bucket.last_time().millis <= last;
  }
};

inline SpecialFields special_fields(const TimeSeries& definition) {
  return {definition.time_field, definition.meta_field};
}

// The meta value's type and bytes, into `out`.
void identify_meta(Value meta, std::string& out);

std::string name_key(TableId table, std::string_view identified_meta);
std::string head_key(const TimeSeries& definition, SeriesId series);
std::string sealed_key(TableId table, SeriesId series, TimeRange times, std::uint64_t number);
std::string tail_key(TableId table, SeriesId series);
std::string fresh_key(TableId table, SeriesId series, std::uint64_t number);

// Bounds for a scan: at or below every sealed bucket that reaches `time`, and above all buckets.
std::string sealed_bound(TableId table, SeriesId series, std::int64_t time);
std::string series_end(TableId table, SeriesId series);
std::string buckets_end(TableId table);

struct BucketKey {
  enum class Kind : std::uint8_t { kSealed, kTail, kFresh };

  // Empty if the key does not have the form of a bucket's. One of a clustered collection may.
  static std::optional<BucketKey> parse(std::string_view key);

  SeriesId series{};
  Kind kind{};
  std::int64_t last_time = INT64_MAX;  // None of its rows is later.
  std::uint64_t number = 0;
};

}  // namespace ostraca::shard
