#include "shard/bucket/measurements.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/needed_fields.h"
#include "server/query/stable_sort.h"

namespace ostraca::shard {
namespace {

// Of a bucket's documents as BSON, unless it has only one.
constexpr std::size_t kMaxBucketBytes = std::size_t{1} << 20;

// Nothing suspends while they are in use.
thread_local BucketEncoder encoder;
thread_local BucketRows decoder;

std::size_t divide_up(std::size_t total, std::size_t parts) { return (total + parts - 1) / parts; }

}  // namespace

Measurement measurement_of(const TimeSeries& definition, DocumentView document) {
  const Value time = document[definition.time_field];
  if (time.type() != Type::kDate) {
    fail(ErrorCode::kBadValue, "'{}' must be present and contain a valid BSON UTC datetime value",
         definition.time_field);
  }
  return {time.as_date().millis, document};
}

void sort_by_time(Measurements& rows) {
  query::stable_sort_by(rows, [](const Measurement& left, const Measurement& right) {
    return left.time <=> right.time;
  });
}

void unpack(const TimeSeries& definition, const Bucket& bucket, Value meta, Arena& arena,
            Measurements& rows) {
  decoder.open(bucket, special_fields(definition), meta, query::NeededFields::everything());
  for (std::size_t row = 0; row < bucket.rows(); ++row) {
    rows.push_back(measurement_of(definition, decoder.build(row, arena)));
  }
}

std::string PackedBucket::key(TableId table, SeriesId series, std::uint64_t number,
                              std::uint64_t unordered) const {
  if (kind == BucketKey::Kind::kTail) return tail_key(table, series);
  if (kind == BucketKey::Kind::kSealed) return sealed_key(table, series, times, number);
  return fresh_key(table, series, number | unordered);
}

std::vector<PackedBucket> pack(const TimeSeries& definition, std::span<const Measurement> rows,
                               Cut cut) {
  std::vector<PackedBucket> buckets;
  std::vector<DocumentView> documents;
  documents.reserve(std::min(rows.size(), kMaxBucketRows));
  for (; !rows.empty(); rows = rows.subspan(documents.size())) {
    const std::size_t most = cut == Cut::kEven
                                 ? divide_up(rows.size(), divide_up(rows.size(), kMaxBucketRows))
                                 : std::min(rows.size(), kMaxBucketRows);
    documents.clear();
    for (std::size_t bytes = 0; const Measurement& row : rows.first(most)) {
      bytes += row.document.byte_size();
      if (bytes > kMaxBucketBytes && !documents.empty()) break;
      documents.push_back(row.document);
    }
    buckets.push_back({.times = {rows.front().time, rows[documents.size() - 1].time}});
    encoder.encode(documents, special_fields(definition), buckets.back().bytes);
  }
  return buckets;
}

std::optional<PackedBucket> relabel(const Bucket& bucket, Value old_meta, Value new_meta) {
  // A field that comes or goes changes the shapes of the rows.
  if (old_meta.is_missing() || new_meta.is_missing()) return std::nullopt;
  const std::size_t bytes = bucket.document_bytes() - bucket.rows() * old_meta.encoded_size() +
                            bucket.rows() * new_meta.encoded_size();
  if (bytes > kMaxBucketBytes) return std::nullopt;
  return PackedBucket{bucket.resized(static_cast<std::int64_t>(bytes)),
                      {bucket.first_time().millis, bucket.last_time().millis}};
}

}  // namespace ostraca::shard
