#include "server/query/pipeline/time_series_options.h"

#include <algorithm>
#include <optional>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kSpan = "bucketMaxSpanSeconds";
constexpr std::string_view kRounding = "bucketRoundingSeconds";

constexpr std::int32_t kHour = 3600;
constexpr std::int32_t kDay = 24 * kHour;

struct Granularity {
  std::string_view name;
  std::int32_t span_seconds;
  std::int32_t rounding_seconds;
};
constexpr Granularity kGranularities[] = {
    {"seconds", kHour, 60},
    {"minutes", kDay, kHour},
    {"hours", 30 * kDay, kDay},
};

std::optional<std::int32_t> read_seconds(const Fields& fields, std::string_view name) {
  const std::optional<std::int64_t> seconds = fields.optional_integer(name);
  if (!seconds) return std::nullopt;
  if (*seconds >= 1 && *seconds <= 365 * kDay) return static_cast<std::int32_t>(*seconds);
  fail(ErrorCode::kBadValue, "{} must be from a second to a year", name);
}

const Granularity* read_granularity(const Fields& fields) {
  if (!fields.has("granularity")) return nullptr;
  const auto* found =
      std::ranges::find(kGranularities, fields.string("granularity"), &Granularity::name);
  if (found != std::end(kGranularities)) return found;
  fail(ErrorCode::kBadValue, "The granularity must be seconds, minutes or hours");
}

void set_granularity(const Granularity& granularity, TimeSeriesOptions& options) {
  options.granularity = granularity.name;
  options.span_seconds = granularity.span_seconds;
  options.rounding_seconds = granularity.rounding_seconds;
}

// Changes nothing if the fields say nothing. A granularity may come with its own span, as it does
// in a listing and so from mongorestore.
void read_bucketing(const Fields& fields, TimeSeriesOptions& options) {
  const Granularity* granularity = read_granularity(fields);
  const std::optional<std::int32_t> span = read_seconds(fields, kSpan);
  const std::optional<std::int32_t> rounding = read_seconds(fields, kRounding);
  const bool agrees = granularity != nullptr
                          ? !rounding && (!span || span == granularity->span_seconds)
                          : span == rounding;
  if (!agrees) {
    fail(ErrorCode::kInvalidOptions, "Give a granularity, or {} and an equal {}", kSpan, kRounding);
  }
  if (granularity != nullptr) return set_granularity(*granularity, options);
  if (!span) return;
  options.granularity = {};
  options.span_seconds = options.rounding_seconds = *span;
}

void check_field_name(Value name) {
  if (name.bytes().find('\0') != std::string_view::npos) {
    fail(ErrorCode::kBadValue, "The timeField and the metaField cannot hold a null character");
  }
  if (name.bytes().find('.') != std::string_view::npos) {
    fail(ErrorCode::kInvalidOptions, "The timeField and the metaField must be top-level fields");
  }
}

}  // namespace

TimeSeriesOptions TimeSeriesOptions::parse(DocumentView given) {
  const Fields fields(given, "timeseries");
  fields.allow_only({"timeField", "metaField", "granularity", kSpan, kRounding});
  TimeSeriesOptions options{fields.string("timeField"),
                            fields.optional("metaField", Type::kString)};
  set_granularity(kGranularities[0], options);
  read_bucketing(fields, options);
  check_field_name(options.time_field);
  check_field_name(options.meta_field);
  if (options.meta_field.identical("_id") || options.meta_field.identical(options.time_field)) {
    fail(ErrorCode::kInvalidOptions, "The metaField can be neither _id nor the timeField");
  }
  return options;
}

TimeSeriesOptions TimeSeriesOptions::modified(DocumentView change) const {
  TimeSeriesOptions next = *this;
  read_bucketing(Fields(change, "collMod.timeseries").allow_only({"granularity", kSpan, kRounding}),
                 next);
  if (next.span_seconds < span_seconds || next.rounding_seconds < rounding_seconds) {
    fail(ErrorCode::kInvalidOptions, "The span and the rounding of buckets can only grow");
  }
  return next;
}

Document TimeSeriesOptions::encode() const {
  return {{"timeField", time_field},
          {"metaField", meta_field},
          {"granularity", granularity},
          {kRounding, granularity.is_missing() ? rounding_seconds : Value()},
          {kSpan, span_seconds}};
}

}  // namespace ostraca::query
