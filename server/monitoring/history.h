#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "proto/document.h"
#include "server/net/task.h"

namespace ostraca {

// The reads and writes that ended in some stretch of time.
struct Workload {
  // Bucket i starts at 2^i microseconds; the first at 0, and the last has no end.
  using Histogram = std::array<std::int64_t, 28>;

  static constexpr std::array<std::string_view, 6> kKindNames = {"find",   "getMore", "insert",
                                                                 "update", "delete",  "other"};
  static constexpr std::array<std::string_view, 3> kGroupNames = {"reads", "writes",
                                                                  "transactions"};

  Workload& operator+=(const Workload& other);
  std::int64_t total() const;

  // It leaves out the zeros, which are most of it.
  Document encode() const;
  static Workload decode(DocumentView document);

  std::array<std::int64_t, kKindNames.size()> operations{};  // In the order of Traffic.
  std::array<Histogram, kGroupNames.size()> latencies{};
};

// The microseconds within which this share of the commands ended, if there were any. It is
// interpolated, so it is right only to within its bucket.
std::optional<double> percentile(const Workload::Histogram& histogram, double share);

// Time is cut into slices, which are numbered by the wall clock so that all nodes agree on them.
inline constexpr std::chrono::seconds kSliceLength{2};
inline constexpr std::int64_t kKeptSlices = std::chrono::minutes(30) / kSliceLength;
std::int64_t current_slice();

// The slices from `first` up to, but not including, `end`, taken `step` at a time.
struct Bins {
  std::size_t count() const { return static_cast<std::size_t>((end - first + step - 1) / step); }
  std::chrono::seconds length(std::size_t bin) const;  // The last may be short.

  Document encode() const;
  static Bins decode(DocumentView document);  // Throws Error(BadValue) for absurd ones.

  std::int64_t first = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;
};

// One thread's recent workload. The commands themselves open each slice, so nothing samples, and
// an idle process does no work for it. Not thread-safe.
class History {
 public:
  Workload& at(net::Deadline now) {
    if (now >= slice_end_) open_slice(now);
    return slices_.back().workload;
  }

  void add_to(std::span<Workload> sums, const Bins& bins) const;

 private:
  struct Slice {
    std::int64_t number;
    Workload workload;
  };

  void open_slice(net::Deadline now);

  std::deque<Slice> slices_;
  net::Deadline slice_end_;
};

}  // namespace ostraca
