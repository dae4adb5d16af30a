#pragma once

#include <cctz/civil_time.h>
#include <cctz/time_zone.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "proto/scalars.h"

namespace ostraca::query {

inline constexpr std::int64_t kMillisPerSecond = 1000;
inline constexpr int kSecondsPerMinute = 60;
inline constexpr int kSecondsPerHour = 3600;
inline constexpr int kDaysPerWeek = 7;

inline std::int64_t floor_divide(std::int64_t dividend, std::int64_t positive_divisor) {
  return dividend / positive_divisor - (dividend % positive_divisor < 0 ? 1 : 0);
}

// What a wall clock and a calendar show.
struct LocalTime {
  cctz::civil_second civil;
  int millisecond = 0;
  int offset_seconds = 0;  // Ahead of UTC.

  int iso_day_of_week() const;                                              // Monday is 1.
  int day_of_week() const { return iso_day_of_week() % kDaysPerWeek + 1; }  // Sunday is 1.
  int day_of_year() const;
  int week() const;  // The days before the year's first Sunday are week 0.
  int iso_week() const;
  std::int64_t iso_week_year() const;
};

// Weeks and days outside their usual ranges carry over.
cctz::civil_day day_of_iso_week(std::int64_t year, std::int64_t week, std::int64_t day);

// A time zone; by default, UTC.
class Zone {
 public:
  Zone() = default;
  explicit Zone(int offset_seconds) : offset_seconds_(offset_seconds) {}
  // An Olson name, or an offset. Throws MongoDB's error for anything else.
  static Zone parse(std::string_view name);
  static std::optional<Zone> parse_offset(std::string_view text);  // +hh, +hhmm or +hh:mm.

  bool is_utc() const { return !named_ && offset_seconds_ == 0; }
  LocalTime to_local(Date date) const;
  // Empty if it is outside the range of dates. A time that a change of the clocks skips or repeats
  // has two readings, of which this is the later.
  std::optional<Date> to_date(cctz::civil_second civil, std::int64_t milliseconds) const;

 private:
  std::optional<cctz::time_zone> named_;
  int offset_seconds_ = 0;
};

}  // namespace ostraca::query
