#include "server/query/expression/quantile_sketch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::query {
namespace {

// With all of these dropped, the sign and the exponent still make fewer than kMaxBuckets.
constexpr std::int32_t kFractionBits = std::numeric_limits<double>::digits - 1;

}  // namespace

std::int64_t quantile_rank(double fraction, std::int64_t count) {
  const auto at_or_below = static_cast<std::int64_t>(std::ceil(fraction * count));
  return std::clamp<std::int64_t>(at_or_below, 1, count) - 1;
}

void QuantileSketch::add(double number) {
  if (number == 0) number = 0;  // The two zeros sort as one, so they must have the same bits.
  add_bucket({number, number, 1});
}

void QuantileSketch::add_bucket(const Bucket& bucket) {
  if (buckets_.size() == 2 * kMaxBuckets) compact();
  buckets_.push_back(bucket);
  count_ += bucket.count;
  is_compact_ = false;
}

void QuantileSketch::compact() {
  if (is_compact_) return;
  std::ranges::sort(buckets_, {}, &Bucket::low);
  join_neighbours();
  while (buckets_.size() > kMaxBuckets) {
    ++dropped_bits_;
    join_neighbours();
  }
  is_compact_ = true;
}

void QuantileSketch::join_neighbours() {
  const auto leading_bits = [this](const Bucket& bucket) {
    return std::bit_cast<std::uint64_t>(bucket.low) >> dropped_bits_;
  };
  std::size_t kept = 0;
  for (const Bucket next : buckets_) {
    if (kept == 0 || leading_bits(buckets_[kept - 1]) != leading_bits(next)) {
      buckets_[kept++] = next;
      continue;
    }
    Bucket& last = buckets_[kept - 1];
    last.high = std::max(last.high, next.high);
    last.count += next.count;
  }
  buckets_.resize(kept);
}

double QuantileSketch::quantile(double fraction) {
  compact();
  std::int64_t rank = quantile_rank(fraction, count_);
  auto bucket = buckets_.begin();
  for (; rank >= bucket->count; ++bucket) rank -= bucket->count;
  if (bucket->low == bucket->high) return bucket->low;
  return std::lerp(bucket->low, bucket->high, static_cast<double>(rank) / (bucket->count - 1));
}

Document QuantileSketch::save() {
  compact();
  const std::string_view bytes(reinterpret_cast<const char*>(buckets_.data()),
                               buckets_.size() * sizeof(Bucket));
  return {{"droppedBits", dropped_bits_}, {"buckets", Binary{bytes}}};
}

void QuantileSketch::add_saved(DocumentView saved) {
  const Fields fields(saved, "partial percentile");
  const auto dropped = std::min<std::int64_t>(fields.integer("droppedBits"), kFractionBits);
  if (dropped > dropped_bits_) dropped_bits_ = static_cast<std::int32_t>(dropped);
  ByteReader reader(fields.required("buckets", Type::kBinary).bytes());
  while (!reader.done()) {
    const auto bucket = reader.get<Bucket>();
    if (!(bucket.low <= bucket.high) || bucket.count <= 0) {
      fail(ErrorCode::kTypeMismatch, "A shard sent a malformed partial percentile");
    }
    add_bucket(bucket);
  }
}

}  // namespace ostraca::query
