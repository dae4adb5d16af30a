#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/query/expression/calendar.h"

// What the two readers of dates share: that of free text, and that of text in a given format.
namespace ostraca::query {

inline constexpr std::string_view kMonthNames[] = {"January",   "February", "March",    "April",
                                                   "May",       "June",     "July",     "August",
                                                   "September", "October",  "November", "December"};
inline constexpr std::size_t kShortNameSize = 3;

// All ignore case.
bool same_word(std::string_view left, std::string_view right);
std::optional<int> month_named(std::string_view word);  // In full, short or in Roman numerals.
// Seconds ahead of UTC, for an abbreviation such as "CEST" or an offset such as "GMT+1:30".
std::optional<int> zone_offset(std::string_view text);

// The parts of a date as they were written.
struct DateReading {
  std::string_view text;
  std::optional<std::int64_t> year;
  std::optional<int> month;
  std::optional<int> day;
  int hour = 0;
  int minute = 0;
  int second = 0;
  int millisecond = 0;
  std::optional<int> offset_seconds;

  // These throw Error(ConversionFailure).
  void require(bool condition) const;
  cctz::civil_day calendar_day() const;
  // The time that was read, on that day, in the text's own zone or else in this one.
  Date on(cctz::civil_day civil_day, const Zone& zone) const;
};

int fraction_millis(std::string_view digits);  // Those after the point.

Date parse_free_form_date(std::string_view text, const Zone& zone);

}  // namespace ostraca::query
