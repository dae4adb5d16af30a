#include "server/monitoring/history.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca {
namespace {

constexpr std::int64_t kSliceMillis = kSliceLength / std::chrono::milliseconds(1);
constexpr std::string_view kOperationsField = "operations";

void add_each(std::span<std::int64_t> sums, std::span<const std::int64_t> added) {
  std::ranges::transform(sums, added, sums.begin(), std::plus());
}

std::int64_t sum_of(std::span<const std::int64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
}

// As positions and counts in turn.
void encode_counts(Builder& out, std::string_view name, std::span<const std::int64_t> counts) {
  if (sum_of(counts) == 0) return;
  out.open_array(name);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] != 0) out.push(static_cast<int>(i)).push(Value::narrowest(counts[i]));
  }
  out.close();
}

void decode_counts(const Fields& fields, std::string_view name, std::span<std::int64_t> counts) {
  std::optional<std::size_t> position;
  for (const auto& [unused, value] : fields.array_or_empty(name)) {
    if (!value.is_integer()) fields.fail_type(name, value, "int");
    if (!position) {
      position = value.as_long();
      continue;
    }
    if (*position >= counts.size()) fail(ErrorCode::kBadValue, "{} has too many counts", name);
    counts[*position] = value.as_long();
    position.reset();
  }
}

}  // namespace

Workload& Workload::operator+=(const Workload& other) {
  add_each(operations, other.operations);
  for (std::size_t i = 0; i < latencies.size(); ++i) add_each(latencies[i], other.latencies[i]);
  return *this;
}

std::int64_t Workload::total() const { return sum_of(operations); }

Document Workload::encode() const {
  Builder out;
  encode_counts(out, kOperationsField, operations);
  for (std::size_t i = 0; i < latencies.size(); ++i) {
    encode_counts(out, kGroupNames[i], latencies[i]);
  }
  return out.finish();
}

Workload Workload::decode(DocumentView document) {
  const Fields fields(document, "workload");
  Workload workload;
  decode_counts(fields, kOperationsField, workload.operations);
  for (std::size_t i = 0; i < workload.latencies.size(); ++i) {
    decode_counts(fields, kGroupNames[i], workload.latencies[i]);
  }
  return workload;
}

std::optional<double> percentile(const Workload::Histogram& histogram, double share) {
  double rank = share * static_cast<double>(sum_of(histogram));
  for (std::size_t bucket = 0; bucket < histogram.size(); ++bucket) {
    const auto count = static_cast<double>(histogram[bucket]);
    if (count > 0 && rank <= count) return std::exp2(static_cast<double>(bucket) + rank / count);
    rank -= count;
  }
  return std::nullopt;
}

std::int64_t current_slice() { return Date::now().millis / kSliceMillis; }

std::chrono::seconds Bins::length(std::size_t bin) const {
  return kSliceLength * std::min(step, end - first - static_cast<std::int64_t>(bin) * step);
}

Document Bins::encode() const { return {{"first", first}, {"end", end}, {"step", step}}; }

Bins Bins::decode(DocumentView document) {
  const Fields fields(document, "bins");
  const Bins bins{fields.integer("first"), fields.integer("end"), fields.integer("step")};
  if (bins.first < 0 || bins.end < bins.first || bins.end - bins.first > kKeptSlices ||
      bins.step < 1 || bins.step > kKeptSlices) {
    fail(ErrorCode::kBadValue, "History is kept for {} slices", kKeptSlices);
  }
  return bins;
}

void History::add_to(std::span<Workload> sums, const Bins& bins) const {
  for (const auto& [number, workload] : slices_) {
    if (number < bins.first || number >= bins.end) continue;
    sums[static_cast<std::size_t>((number - bins.first) / bins.step)] += workload;
  }
}

void History::open_slice(net::Deadline now) {
  const std::int64_t millis = Date::now().millis;
  slice_end_ = now + std::chrono::milliseconds(kSliceMillis - millis % kSliceMillis);
  const std::int64_t number = millis / kSliceMillis;
  if (!slices_.empty() && slices_.back().number == number) return;
  slices_.push_back({number});
  // One more is kept, since the open one is not shown.
  if (std::ssize(slices_) > kKeptSlices + 1) slices_.pop_front();
}

}  // namespace ostraca
