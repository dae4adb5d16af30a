#include "server/query/expression/date_reading.h"

#include <strings.h>

#include <cctype>

#include "proto/error.h"
#include "proto/json.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kRomanMonths[] = {"I",   "II",   "III", "IV", "V",  "VI",
                                             "VII", "VIII", "IX",  "X",  "XI", "XII"};
constexpr int kSeptember = 9;

struct NamedOffset {
  std::string_view name;
  int minutes;
};

// Many have had several meanings. These are MongoDB's.
constexpr NamedOffset kZoneAbbreviations[] = {
    {"ACDT", 630},  {"ACST", 570},  {"ADDT", -120}, {"ADT", -180},  {"AEDT", 660}, {"AEST", 600},
    {"AHDT", -540}, {"AHST", -600}, {"AKDT", -480}, {"AKST", -540}, {"APT", -180}, {"AST", -240},
    {"AWDT", 540},  {"AWST", 480},  {"AWT", -180},  {"BDST", 120},  {"BDT", -600}, {"BST", 60},
    {"CAST", 570},  {"CAT", 120},   {"CDT", -300},  {"CEMT", 180},  {"CEST", 120}, {"CET", 60},
    {"CHST", 600},  {"CPT", -300},  {"CST", -360},  {"CWT", -300},  {"EAT", 180},  {"EDT", -240},
    {"EEST", 180},  {"EET", 120},   {"EPT", -240},  {"EST", -300},  {"EWT", -240}, {"GDT", 660},
    {"GMT", 0},     {"GST", 600},   {"HDT", -570},  {"HKST", 540},  {"HKT", 480},  {"HPT", -570},
    {"HST", -600},  {"HWT", -570},  {"IDDT", 240},  {"IDT", 180},   {"IST", 120},  {"JDT", 600},
    {"JST", 540},   {"KDT", 600},   {"KST", 510},   {"MDT", -360},  {"MEST", 120}, {"MET", 60},
    {"MPT", -360},  {"MSD", 240},   {"MSK", 180},   {"MST", -420},  {"MWT", -360}, {"NDDT", -90},
    {"NPT", -150},  {"NST", -210},  {"NWT", -150},  {"NZDT", 780},  {"NZMT", 690}, {"NZST", 720},
    {"PDT", -420},  {"PKST", 360},  {"PKT", 300},   {"PPT", -420},  {"PST", -480}, {"PWT", -420},
    {"SAST", 120},  {"SST", -660},  {"UCT", 0},     {"UTC", 0},     {"WAST", 120}, {"WAT", 60},
    {"WEMT", 120},  {"WEST", 60},   {"WET", 0},     {"WIB", 420},   {"WIT", 540},  {"WITA", 480},
    {"YDDT", -420}, {"YDT", -480},  {"YPT", -480},  {"YST", -540},  {"YWT", -480},
};

// The military zones, from twelve hours behind UTC to twelve ahead.
constexpr std::string_view kZoneLetters = "YXWVUTSRQPONZABCDEFGHIKLM";

std::optional<int> abbreviation_offset(std::string_view word) {
  if (word.size() == 1) {
    const std::size_t place = kZoneLetters.find(static_cast<char>(std::toupper(word.front())));
    if (place == std::string_view::npos) return std::nullopt;
    return (static_cast<int>(place) - static_cast<int>(kZoneLetters.find('Z'))) * kSecondsPerHour;
  }
  for (const auto& [name, minutes] : kZoneAbbreviations) {
    if (same_word(name, word)) return minutes * kSecondsPerMinute;
  }
  return std::nullopt;
}

// Hours, perhaps minutes and perhaps seconds: h, hh, hmm, hhmm or hhmmss, or parted by colons.
std::optional<int> unsigned_offset(std::string_view text) {
  const bool has_colons = text.find(':') != std::string_view::npos;
  int seconds = 0;
  for (const int unit : {kSecondsPerHour, kSecondsPerMinute, 1}) {
    const std::string_view digits =
        text.substr(0, has_colons ? text.find(':') : 2 - text.size() % 2);
    if (digits.empty() || digits.size() > 2) return std::nullopt;
    int count = 0;
    for (const char digit : digits) count = count * 10 + (digit - '0');
    seconds += count * unit;
    text.remove_prefix(digits.size());
    if (text.empty()) return seconds;
    if (has_colons) text.remove_prefix(1);
  }
  return std::nullopt;
}

}  // namespace

bool same_word(std::string_view left, std::string_view right) {
  return left.size() == right.size() && ::strncasecmp(left.data(), right.data(), left.size()) == 0;
}

std::optional<int> month_named(std::string_view word) {
  for (int index = 0; index < std::ssize(kMonthNames); ++index) {
    const std::string_view name = kMonthNames[index];
    if (same_word(word, name) || same_word(word, name.substr(0, kShortNameSize)) ||
        same_word(word, kRomanMonths[index])) {
      return index + 1;
    }
  }
  return same_word(word, "Sept") ? std::optional(kSeptember) : std::nullopt;
}

std::optional<int> zone_offset(std::string_view text) {
  const std::size_t sign = text.find_first_of("+-");
  if (sign == std::string_view::npos) return abbreviation_offset(text);
  const std::string_view digits = text.substr(sign + 1);
  if ((sign != 0 && text.substr(0, sign) != "GMT") ||
      digits.find_first_not_of("0123456789:") != std::string_view::npos) {
    return std::nullopt;
  }
  const std::optional<int> seconds = unsigned_offset(digits);
  return seconds && text[sign] == '-' ? -*seconds : seconds;
}

int fraction_millis(std::string_view digits) {
  int millis = 0;
  for (std::size_t place = 0; place < 3; ++place) {
    millis = millis * 10 + (place < digits.size() ? digits[place] - '0' : 0);
  }
  return millis;
}

void DateReading::require(bool condition) const {
  if (condition) return;
  fail(ErrorCode::kConversionFailure, "Error parsing date string {}", describe(text));
}

cctz::civil_day DateReading::calendar_day() const {
  require(year && month && day);
  const cctz::civil_day named(*year, *month, *day);
  require(named.month() == *month && named.day() == *day);
  return named;
}

Date DateReading::on(cctz::civil_day civil_day, const Zone& zone) const {
  require(hour < 24 && minute < 60 && second < 60);
  if (offset_seconds && !zone.is_utc()) {
    fail(ErrorCode::kConversionFailure, "The date {} has a zone, and so takes no other",
         describe(text));
  }
  const int seconds = hour * kSecondsPerHour + minute * kSecondsPerMinute + second;
  const std::optional<Date> date =
      (offset_seconds ? Zone(*offset_seconds) : zone)
          .to_date(cctz::civil_second(civil_day) + seconds, millisecond);
  require(date.has_value());
  return *date;
}

}  // namespace ostraca::query
