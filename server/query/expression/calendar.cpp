#include "server/query/expression/calendar.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <map>
#include <string>

#include "proto/error.h"

namespace ostraca::query {
namespace {

constexpr cctz::civil_second kEpoch(1970, 1, 1, 0, 0, 0);
constexpr std::string_view kZoneDirectory = "/usr/share/zoneinfo/";

// The Thursday of a week decides which year the week belongs to.
cctz::civil_day thursday_of_week(const LocalTime& time) {
  return cctz::civil_day(time.civil) + (4 - time.iso_day_of_week());
}

// cctz opens any path that it is given, and remembers every name for ever, so it is asked only
// about plain names of files that exist.
bool is_zone_file(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '_' || c == '-' || c == '+';
  };
  return !name.empty() && std::isupper(static_cast<unsigned char>(name.front())) != 0 &&
         std::all_of(name.begin(), name.end(), is_plain) && name.back() != '/' &&
         name.find("//") == std::string_view::npos &&
         ::access(std::string(kZoneDirectory).append(name).c_str(), R_OK) == 0;
}

std::optional<cctz::time_zone> load_zone(std::string_view name) {
  thread_local std::map<std::string, cctz::time_zone, std::less<>> loaded;
  if (const auto found = loaded.find(name); found != loaded.end()) return found->second;
  cctz::time_zone zone;
  if (!is_zone_file(name) || !cctz::load_time_zone(std::string(name), &zone)) return std::nullopt;
  loaded.emplace(name, zone);
  return zone;
}

std::int64_t later_reading(const cctz::time_zone& zone, cctz::civil_second civil) {
  const cctz::time_zone::civil_lookup found = zone.lookup(civil);
  return std::max(found.pre, found.post).time_since_epoch().count();
}

// cctz would count its way there from the epoch, year by year and month by month.
cctz::civil_second civil_at(std::int64_t seconds_since_epoch) {
  using namespace std::chrono;
  constexpr seconds kWithinChronoYears = years(30'000);
  const sys_seconds time{seconds(seconds_since_epoch)};
  if (abs(time.time_since_epoch()) > kWithinChronoYears) return kEpoch + seconds_since_epoch;
  const sys_days midnight = floor<days>(time);
  const year_month_day date(midnight);
  const hh_mm_ss clock(time - midnight);
  return cctz::civil_second(static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                            static_cast<unsigned>(date.day()), clock.hours().count(),
                            clock.minutes().count(), clock.seconds().count());
}

std::optional<int> two_digits(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (text.size() != 2 || !is_digit(text[0]) || !is_digit(text[1])) return std::nullopt;
  return (text[0] - '0') * 10 + (text[1] - '0');
}

}  // namespace

int LocalTime::iso_day_of_week() const {
  return static_cast<int>(cctz::get_weekday(cctz::civil_day(civil))) + 1;
}
int LocalTime::day_of_year() const { return cctz::get_yearday(cctz::civil_day(civil)); }
int LocalTime::week() const {
  return (day_of_year() + kDaysPerWeek - day_of_week()) / kDaysPerWeek;
}
std::int64_t LocalTime::iso_week_year() const { return thursday_of_week(*this).year(); }

int LocalTime::iso_week() const {
  return (cctz::get_yearday(thursday_of_week(*this)) - 1) / kDaysPerWeek + 1;
}

cctz::civil_day day_of_iso_week(std::int64_t year, std::int64_t week, std::int64_t day) {
  // The first week is the one that holds January 4.
  const auto first_monday = cctz::prev_weekday(cctz::civil_day(year, 1, 5), cctz::weekday::monday);
  return first_monday + (week - 1) * kDaysPerWeek + (day - 1);
}

std::optional<Zone> Zone::parse_offset(std::string_view text) {
  if (!text.starts_with('+') && !text.starts_with('-')) return std::nullopt;
  const std::optional<int> hours = two_digits(text.substr(1, 2));
  if (!hours) return std::nullopt;
  const std::string_view rest = text.substr(3);
  const auto minutes = rest.empty() ? 0 : two_digits(rest.substr(rest.starts_with(':') ? 1 : 0));
  if (!minutes) return std::nullopt;
  const int seconds = *hours * kSecondsPerHour + *minutes * kSecondsPerMinute;
  return Zone(text.front() == '-' ? -seconds : seconds);
}

Zone Zone::parse(std::string_view name) {
  if (name == "UTC" || name == "GMT") return {};
  if (const std::optional<Zone> fixed = parse_offset(name)) return *fixed;
  Zone zone;
  zone.named_ = load_zone(name);
  if (!zone.named_) fail(ErrorCode{40485}, "unrecognized time zone identifier: \"{}\"", name);
  return zone;
}

LocalTime Zone::to_local(Date date) const {
  const std::int64_t seconds = floor_divide(date.millis, kMillisPerSecond);
  const int millisecond = (date.millis % kMillisPerSecond + kMillisPerSecond) % kMillisPerSecond;
  if (!named_) return {civil_at(seconds + offset_seconds_), millisecond, offset_seconds_};
  const auto found = named_->lookup(cctz::time_point<cctz::seconds>(cctz::seconds(seconds)));
  return {found.cs, millisecond, found.offset};
}

std::optional<Date> Zone::to_date(cctz::civil_second civil, std::int64_t milliseconds) const {
  // Beyond every date, and far from overflowing a count of seconds.
  constexpr std::int64_t kFarYear = 300'000'000;
  if (civil.year() > kFarYear || civil.year() < -kFarYear) return std::nullopt;
  const std::int64_t seconds =
      named_ ? later_reading(*named_, civil) : civil - kEpoch - offset_seconds_;
  const __int128 millis = static_cast<__int128>(seconds) * kMillisPerSecond + milliseconds;
  if (millis != static_cast<std::int64_t>(millis)) return std::nullopt;
  return Date{static_cast<std::int64_t>(millis)};
}

}  // namespace ostraca::query
