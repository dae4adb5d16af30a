#pragma once

#include <cstdint>
#include <vector>

#include "proto/document.h"

namespace ostraca::query {

// The place, from zero, of the least of `count` ordered values that has that fraction of them at
// or below it.
std::int64_t quantile_rank(double fraction, std::int64_t count);

// Summarises any number of doubles in bounded memory. It is exact up to kMaxBuckets different
// values. Beyond that, values that share their leading bits share a bucket, and it keeps as many
// bits as fit. So, unlike a t-digest's, its answers do not depend on the order of the values or on
// how they were divided among shards.
class QuantileSketch {
 public:
  static constexpr std::size_t kMaxBuckets = 8192;

  void add(double number);  // Not NaN.
  bool empty() const { return count_ == 0; }
  double quantile(double fraction);  // It must not be empty.
  std::size_t byte_size() const { return buckets_.capacity() * sizeof(Bucket); }

  Document save();
  void add_saved(DocumentView saved);

 private:
  struct Bucket {
    double low;
    double high;
    std::int64_t count;
  };

  void add_bucket(const Bucket& bucket);
  void compact();
  void join_neighbours();

  std::vector<Bucket> buckets_;
  std::int64_t count_ = 0;
  std::int32_t dropped_bits_ = 0;
  bool is_compact_ = true;
};

}  // namespace ostraca::query
