#include "server/query/pipeline/time_series_options.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kGranularities[] = {"seconds", "minutes", "hours"};
constexpr double kMaxSpanSeconds = 365 * 24 * 3600;

std::optional<double> read_seconds(const Fields& fields, std::string_view name) {
  if (!fields.has(name)) return std::nullopt;
  const Value given = fields[name];
  if (!given.is_number()) fields.fail_type(name, given, "number");
  const double seconds = given.type() == Type::kDecimal ? std::nearbyint(given.to_double())
                                                        : std::trunc(given.to_double());
  if (seconds >= 1 && seconds <= kMaxSpanSeconds) return seconds;
  fail(ErrorCode::kBadValue, "{} must be from a second to a year", name);
}

}  // namespace

void check_time_series_options(DocumentView options) {
  const Fields fields(options, "timeseries");
  fields.allow_only(
      {"timeField", "metaField", "granularity", "bucketMaxSpanSeconds", "bucketRoundingSeconds"});
  fields.string("timeField");
  fields.optional("metaField", Type::kString);
  if (std::ranges::count(kGranularities, fields.string_or("granularity", "seconds")) == 0) {
    fail(ErrorCode::kBadValue, "The granularity must be seconds, minutes or hours");
  }
  const std::optional<double> span = read_seconds(fields, "bucketMaxSpanSeconds");
  if (span != read_seconds(fields, "bucketRoundingSeconds") ||
      (span && fields.has("granularity"))) {
    fail(ErrorCode::kInvalidOptions,
         "Give a granularity, or bucketMaxSpanSeconds and an equal bucketRoundingSeconds");
  }
}

}  // namespace ostraca::query
