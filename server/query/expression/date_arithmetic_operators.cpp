// Operators that count in units of time.

#include <algorithm>
#include <limits>

#include "server/query/expression/date_arguments.h"
#include "server/query/expression/date_reading.h"

namespace ostraca::query {
namespace {

// Days and months are counted on the zone's calendar, since their lengths vary.
enum class Scale : std::uint8_t { kMillis, kDays, kMonths };

struct Unit {
  std::string_view name;
  Scale scale;
  std::int64_t size;
  // About the span of all dates, in this unit. It keeps cctz's arithmetic from overflowing.
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
};

constexpr std::int64_t kMostYears = 584'942'417;

constexpr Unit kUnits[] = {
    {"millisecond", Scale::kMillis, 1},
    {"second", Scale::kMillis, kMillisPerSecond, kMostYears * 366 * 24 * kSecondsPerHour},
    {"minute", Scale::kMillis, kSecondsPerMinute* kMillisPerSecond, kMostYears * 366 * 24 * 60},
    {"hour", Scale::kMillis, kSecondsPerHour* kMillisPerSecond, kMostYears * 366 * 24},
    {"day", Scale::kDays, 1, kMostYears * 366},
    {"week", Scale::kDays, kDaysPerWeek, kMostYears * 53},
    {"month", Scale::kMonths, 1, kMostYears * 12},
    {"quarter", Scale::kMonths, 3, kMostYears * 4},
    {"year", Scale::kMonths, 12, kMostYears},
};

constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};

// Bins are counted from here.
constexpr cctz::civil_day kOrigin(2000, 1, 1);

const Unit& unit_argument(const Call& call, Value value) {
  const std::string_view name = call.string(value, 5439013);
  for (const Unit& unit : kUnits) {
    if (unit.name == name) return unit;
  }
  call.reject(static_cast<int>(ErrorCode::kFailedToParse), "a unit of time", value);
}

// The first day of the first bin. Empty if a week's start is given as null.
std::optional<cctz::civil_day> origin_argument(const Call& call, std::size_t index,
                                               const Unit& unit) {
  if (unit.name != "week") return kOrigin;
  const Value value = call.evaluate_or(index, "sunday");
  if (value.is_nullish()) return std::nullopt;
  const std::string_view name = call.string(value, 5439015);
  for (int day = 0; day < kDaysPerWeek; ++day) {
    if (same_word(name, kWeekdays[day]) ||
        same_word(name, kWeekdays[day].substr(0, kShortNameSize))) {
      return cctz::next_weekday(kOrigin - 1, static_cast<cctz::weekday>(day));
    }
  }
  call.reject(5439016, "a day of the week", value);
}

std::optional<Date> to_date(__int128 millis) {
  if (millis != static_cast<std::int64_t>(millis)) return std::nullopt;
  return Date{static_cast<std::int64_t>(millis)};
}

std::optional<Date> shifted(Date date, const Unit& unit, std::int64_t amount, const Zone& zone) {
  if (unit.scale == Scale::kMillis) {
    return to_date(date.millis + static_cast<__int128>(amount) * unit.size);
  }
  const LocalTime time = zone.to_local(date);
  cctz::civil_day day(time.civil);
  const std::int64_t seconds = time.civil - cctz::civil_second(day);
  if (unit.scale == Scale::kDays) {
    day += amount * unit.size;
  } else {
    // A month too short for the day gives its last.
    const cctz::civil_month month = cctz::civil_month(day) + amount * unit.size;
    day = std::min(cctz::civil_day(month) + (day.day() - 1), cctz::civil_day(month + 1) - 1);
  }
  return zone.to_date(cctz::civil_second(day) + seconds, time.millisecond);
}

constexpr Signature kShift{
    5166400,
    5166401,
    {{{"startDate", 5166402}, {"unit", 5166402}, {"amount", 5166402}, {"timezone"}}}};

template <int kSign>
Value shift(const Call& call) {
  const Value start = call.evaluate(0);
  const Value unit_name = call.evaluate(1);
  const Value given = call.evaluate(2);
  if (start.is_nullish() || unit_name.is_nullish() || given.is_nullish()) return Value::null();
  const Unit& unit = unit_argument(call, unit_name);
  const std::optional<Zone> zone = zone_argument(call, 3);
  if (!zone) return Value::null();
  const Date date = date_argument(call, start, 5166403);
  const std::int64_t amount = call.int64(given, 5166405);
  if (kSign < 0 && amount == std::numeric_limits<std::int64_t>::min()) {
    call.reject(6045000, "an amount that can be negated", given);
  }
  if (unit.size > 1 || unit.scale != Scale::kMillis) {
    if (amount > unit.most || amount < -unit.most) call.reject(5976500, "a smaller amount", given);
  }
  const std::optional<Date> result = shifted(date, unit, kSign * amount, *zone);
  if (!result) fail(ErrorCode{5166406}, "{} is outside the range of dates", call.name);
  return *result;
}

// The number of the bin of `width` milliseconds, days or months that a date lies in.
__int128 bin_of(Date date, Scale scale, std::int64_t width, cctz::civil_day origin,
                const Zone& zone) {
  if (scale == Scale::kMillis) {
    const __int128 since = static_cast<__int128>(date.millis) - zone.to_date(origin, 0)->millis;
    return since / width - (since % width < 0 ? 1 : 0);
  }
  const cctz::civil_second civil = zone.to_local(date).civil;
  if (scale == Scale::kDays) return floor_divide(cctz::civil_day(civil) - origin, width);
  return floor_divide(cctz::civil_month(civil) - cctz::civil_month(origin), width);
}

constexpr Signature kDifference{5166301,
                                5166302,
                                {{{"startDate", 5166303},
                                  {"endDate", 5166304},
                                  {"unit", 5166305},
                                  {"timezone"},
                                  {"startOfWeek"}}}};

// Counts the boundaries of the unit that lie between the dates.
Value difference(const Call& call) {
  const Value unit_name = call.evaluate(2);
  if (unit_name.is_nullish()) return Value::null();
  const Unit& unit = unit_argument(call, unit_name);
  const std::optional<cctz::civil_day> origin = origin_argument(call, 4, unit);
  const std::optional<Zone> zone = zone_argument(call, 3);
  const Value start = call.evaluate(0);
  const Value end = call.evaluate(1);
  if (start.is_nullish() || end.is_nullish() || !origin || !zone) return Value::null();
  const auto bin = [&](Value date) {
    return bin_of(date_argument(call, date, 5166307), unit.scale, unit.size, *origin, *zone);
  };
  const std::optional<Date> count = to_date(bin(end) - bin(start));
  if (!count) fail(ErrorCode{5166308}, "$dateDiff overflowed");
  return count->millis;
}

std::optional<Date> start_of_bin(Date date, Scale scale, std::int64_t width, cctz::civil_day origin,
                                 const Zone& zone) {
  const __int128 offset = bin_of(date, scale, width, origin, zone) * width;
  if (scale == Scale::kMillis) return to_date(zone.to_date(origin, 0)->millis + offset);
  const auto steps = static_cast<std::int64_t>(offset);
  if (scale == Scale::kDays) return zone.to_date(origin + steps, 0);
  return zone.to_date(cctz::civil_month(origin) + steps, 0);
}

constexpr Signature kTruncate{
    5439007,
    5439008,
    {{{"date", 5439009}, {"unit", 5439010}, {"binSize"}, {"timezone"}, {"startOfWeek"}}}};

Value truncate(const Call& call) {
  constexpr std::int64_t kMostCalendarBinSize = 100'000'000'000;
  const Value unit_name = call.evaluate(1);
  if (unit_name.is_nullish()) return Value::null();
  const Unit& unit = unit_argument(call, unit_name);
  const Value given = call.evaluate_or(2, 1);
  if (given.is_nullish()) return Value::null();
  const std::int64_t count = call.int64(given, 5439017);
  if (count <= 0) call.reject(5439018, "a positive binSize", given);
  const std::optional<cctz::civil_day> origin = origin_argument(call, 4, unit);
  const std::optional<Zone> zone = zone_argument(call, 3);
  const Value input = call.evaluate(0);
  if (input.is_nullish() || !origin || !zone) return Value::null();
  const Date date = date_argument(call, input, 5166307);
  if (unit.scale != Scale::kMillis && count > kMostCalendarBinSize) {
    call.reject(5439006, "a smaller binSize", given);
  }
  std::int64_t width = 0;
  if (__builtin_mul_overflow(count, unit.size, &width)) {
    call.reject(5439002, "a smaller binSize", given);
  }
  const std::optional<Date> result = start_of_bin(date, unit.scale, width, *origin, *zone);
  if (!result) fail(ErrorCode{5439001}, "$dateTrunc is outside the range of dates");
  return *result;
}

constexpr Operator kOperators[] = {
    {"$dateAdd", shift<1>, {}, &kShift},
    {"$dateDiff", difference, {}, &kDifference},
    {"$dateSubtract", shift<-1>, {}, &kShift},
    {"$dateTrunc", truncate, {}, &kTruncate},
};

}  // namespace

std::span<const Operator> date_arithmetic_operators() { return kOperators; }

}  // namespace ostraca::query
