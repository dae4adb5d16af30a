// Dates to and from their parts and text.
#include "server/query/expression/date_arguments.h"
#include "server/query/expression/date_text.h"

namespace ostraca::query {
namespace {

template <auto kPart>
Value extract(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const std::optional<Zone> zone = zone_argument(call, 1);
  if (!zone) return Value::null();
  return kPart(zone->to_local(date_argument(call, input)));
}

// The date comes alone, in an array of one, or in an object with a time zone.
NodePtr parse_extraction(const Operator& self, Value spec, Parser& parser) {
  static constexpr Signature kNamed{0, 40535, {{{"date", 40539}, {"timezone"}}}};
  Arguments arguments;
  if (spec.is_document() && !spec.as_document().front().name.starts_with('$')) {
    const auto given = kNamed.read(self.name, spec);
    arguments.push_back(parser.parse(given[0]));
    arguments.push_back(parser.parse_optional(given[1]));
  } else {
    arguments = parse_listed_arguments(self, spec, parser);
    if (arguments.size() != 1) fail(ErrorCode{40536}, "{} takes exactly one date", self.name);
  }
  return make_call(self, std::move(arguments), parser);
}

template <auto kPart>
constexpr Operator extraction(std::string_view name) {
  return {.name = name, .evaluate = extract<kPart>, .parse = parse_extraction};
}

constexpr Signature kToParts{40524, 40520, {{{"date", 40522}, {"timezone"}, {"iso8601"}}}};

Value to_parts(const Call& call) {
  const Value input = call.evaluate(0);
  const std::optional<Zone> zone = zone_argument(call, 1);
  const Value iso = call.evaluate_or(2, false);
  if (!zone || iso.is_nullish()) return Value::null();
  if (iso.type() != Type::kBool) call.reject(40521, "a boolean as iso8601", iso);
  if (input.is_nullish()) return Value::null();
  const LocalTime time = zone->to_local(date_argument(call, input));
  Builder parts;
  if (iso.as_bool()) {
    parts.add("isoWeekYear", Value::narrowest(time.iso_week_year()));
    parts.add("isoWeek", time.iso_week()).add("isoDayOfWeek", time.iso_day_of_week());
  } else {
    parts.add("year", Value::narrowest(time.civil.year()));
    parts.add("month", time.civil.month()).add("day", time.civil.day());
  }
  parts.add("hour", time.civil.hour()).add("minute", time.civil.minute());
  parts.add("second", time.civil.second()).add("millisecond", time.millisecond);
  return call.frame.keep_document(parts);
}

enum Part : std::uint8_t {
  kHour,
  kMinute,
  kSecond,
  kMillisecond,
  kYear,
  kMonth,
  kDay,
  kIsoWeekYear,
  kIsoWeek,
  kIsoDayOfWeek,
  kTimezone,
};

constexpr Signature kFromParts{40519,
                               40518,
                               {{{"hour"},
                                 {"minute"},
                                 {"second"},
                                 {"millisecond"},
                                 {"year"},
                                 {"month"},
                                 {"day"},
                                 {"isoWeekYear"},
                                 {"isoWeek"},
                                 {"isoDayOfWeek"},
                                 {"timezone"}}}};

std::int64_t checked_part(const Call& call, std::size_t part, Value value) {
  const std::int64_t number = call.int64(value, 40515);
  if (part == kYear || part == kIsoWeekYear) {
    const int code = part == kYear ? 40523 : 31095;
    if (number < 1 || number > 9999) call.reject(code, "a year from 1 to 9999", value);
  } else if (part != kSecond && part != kMillisecond &&
             number != static_cast<std::int16_t>(number)) {
    call.reject(31034, "parts from -32768 to 32767", value);
  }
  return number;
}

Value from_parts(const Call& call) {
  std::int64_t parts[kTimezone];
  for (std::size_t part = 0; part < kTimezone; ++part) {
    const Value value = call.evaluate_or(part, part < kYear ? 0 : 1);
    if (value.is_nullish()) return Value::null();
    parts[part] = checked_part(call, part, value);
  }
  const std::optional<Zone> zone = zone_argument(call, kTimezone);
  if (!zone) return Value::null();
  const cctz::civil_day day =
      call.has(kYear) ? cctz::civil_day(parts[kYear], parts[kMonth], parts[kDay])
                      : day_of_iso_week(parts[kIsoWeekYear], parts[kIsoWeek], parts[kIsoDayOfWeek]);
  const cctz::civil_second civil(day.year(), day.month(), day.day(), parts[kHour], parts[kMinute],
                                 parts[kSecond]);
  const std::optional<Date> date = zone->to_date(civil, parts[kMillisecond]);
  if (!date) fail(ErrorCode{159}, "$dateFromParts is outside the range of dates");
  return *date;
}

NodePtr parse_from_parts(const Operator& self, Value spec, Parser& parser) {
  Arguments parts = parse_named_arguments(self, spec, parser);
  if (!parts[kYear] && !parts[kIsoWeekYear]) {
    fail(ErrorCode{40516}, "$dateFromParts needs 'year' or 'isoWeekYear'");
  }
  if (parts[kYear] && (parts[kIsoWeekYear] || parts[kIsoWeek] || parts[kIsoDayOfWeek])) {
    fail(ErrorCode{40489}, "$dateFromParts cannot mix a year with ISO week parts");
  }
  if (parts[kIsoWeekYear] && (parts[kMonth] || parts[kDay])) {
    fail(ErrorCode{40525}, "$dateFromParts cannot mix an ISO week year with a month or day");
  }
  return make_call(self, std::move(parts), parser);
}

constexpr Signature kToString{
    18629, 18534, {{{"date", 18628}, {"format"}, {"timezone"}, {"onNull"}}}};

Value to_string(const Call& call) {
  const Value input = call.evaluate(0);
  const Value format = call.evaluate(1);
  if (!format.is_nullish()) require_output_format(call.string(format, 18533));
  const std::optional<Zone> zone = zone_argument(call, 2);
  if (input.is_nullish()) return call.evaluate_or(3, Value::null());
  if (!zone || (call.has(1) && format.is_nullish())) return Value::null();
  const std::string_view usual = zone->is_utc() ? kIsoFormat : kIsoLocalFormat;
  const std::string_view chosen = call.has(1) ? format.as_string() : usual;
  return call.frame.keep(format_date(date_argument(call, input), chosen, *zone));
}

constexpr Signature kFromString{
    40540, 40541, {{{"dateString", 40542}, {"format"}, {"timezone"}, {"onNull"}, {"onError"}}}};

Value from_string(const Call& call) {
  const Value input = call.evaluate(0);
  const Value given = call.evaluate(1);
  std::optional<std::string_view> format;
  if (!given.is_nullish()) require_input_format(format.emplace(call.string(given, 40684)));
  const std::optional<Zone> zone = zone_argument(call, 2);
  if (input.is_nullish()) return call.evaluate_or(3, Value::null());
  return call.or_on_error(4, [&]() -> Value {
    const auto text = call.string(input, static_cast<int>(ErrorCode::kConversionFailure));
    if (!zone || (call.has(1) && !format)) return Value::null();
    return parse_date(text, format, *zone);
  });
}

template <std::uint32_t ClusterTime::* kPart, int kCode>
Value timestamp_part(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (input.type() != Type::kTimestamp) call.reject(kCode, "a timestamp", input);
  return std::int64_t{input.as_timestamp().*kPart};
}

constexpr Operator kOperators[] = {
    extraction<[](LocalTime time) { return Value::narrowest(time.civil.year()); }>("$year"),
    extraction<[](LocalTime time) { return time.civil.month(); }>("$month"),
    extraction<[](LocalTime time) { return time.civil.day(); }>("$dayOfMonth"),
    extraction<[](LocalTime time) { return time.civil.hour(); }>("$hour"),
    extraction<[](LocalTime time) { return time.civil.minute(); }>("$minute"),
    extraction<[](LocalTime time) { return time.civil.second(); }>("$second"),
    extraction<[](LocalTime time) { return time.millisecond; }>("$millisecond"),
    extraction<[](LocalTime time) { return time.day_of_week(); }>("$dayOfWeek"),
    extraction<[](LocalTime time) { return time.day_of_year(); }>("$dayOfYear"),
    extraction<[](LocalTime time) { return time.week(); }>("$week"),
    extraction<[](LocalTime time) { return time.iso_day_of_week(); }>("$isoDayOfWeek"),
    extraction<[](LocalTime time) { return time.iso_week(); }>("$isoWeek"),
    extraction<[](LocalTime time) { return time.iso_week_year(); }>("$isoWeekYear"),
    {"$dateFromParts", from_parts, {}, &kFromParts, parse_from_parts},
    {"$dateFromString", from_string, {}, &kFromString},
    {"$dateToParts", to_parts, {}, &kToParts},
    {"$dateToString", to_string, {}, &kToString},
    {"$tsIncrement", timestamp_part<&ClusterTime::increment, 5687302>, {1, 1}},
    {"$tsSecond", timestamp_part<&ClusterTime::seconds, 5687301>, {1, 1}},
};

}  // namespace

std::span<const Operator> date_operators() { return kOperators; }

}  // namespace ostraca::query
