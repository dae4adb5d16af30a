#pragma once

#include <string_view>

#include "proto/function_ref.h"
#include "server/query/pipeline/time_series_options.h"

// MongoDB's uncompressed bucket document, in which its tools dump and restore a time series:
//   {_id, control: {version: 1, min: {...}, max: {...}}, meta, data: {field: {"0": value, ...}}}
// Nothing is stored like this here. Measurements come back from it with the very same bytes.
namespace ostraca::query {

struct StageSpec;

// Takes a collection's `timeseries` option, and packs runs of measurements into buckets.
inline constexpr std::string_view kPackBucketsStage = "$_internalPackBuckets";
void parse_pack_buckets(const StageSpec& spec);

// Visits the measurements in order; each lasts only for its visit. A compressed or malformed
// bucket throws before the first.
void unpack_raw_bucket(DocumentView bucket, const TimeSeriesOptions& options,
                       FunctionRef<void(DocumentView)> visit);

// A bucket has no place for where the meta field stood among the others, but for the part of its
// _id that MongoDB fills at random. The _id is: the least time in seconds (4 bytes), a serial
// number (5), this mark (1), and the count of columns before the meta field (2).
struct RawBucketId {
  static constexpr std::size_t kSerialOffset = 4;
  static constexpr std::size_t kMarkOffset = 9;
  static constexpr std::size_t kPlaceOffset = 10;
  static constexpr char kMark = 'm';
};

}  // namespace ostraca::query
