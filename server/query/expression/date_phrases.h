#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "server/query/regex.h"

// The phrases of a date in free text. They are those of PHP's strtotime, which MongoDB shares.
namespace ostraca::query {

enum class PhraseKind : std::uint8_t {
  kDate,
  kTime,
  kDateAndTime,
  kTimeOrYear,  // A year once there is a time.
  kOther,
  kEpochSeconds,
  kToday,
  kYesterday,
  kTomorrow,
  kNoon,
  kAgo,
  kFirstOfMonth,
  kLastOfMonth,
  kWeekdayOfMonth,
};

enum class DatePart : std::uint8_t {
  kYear,
  kMonth,
  kDay,
  kIsoWeek,
  kIsoDay,
  kHour,
  kMinute,
  kSecond,
  kFraction,
  kMeridian,
  kZone,
  kEpochSeconds,
  kAmount,
  kUnit,
  kWeekday,
};

struct DatePhrase {
  PhraseKind kind;
  std::span<const DatePart> parts;  // What each group after the first holds.
  CompiledRegex::Groups groups;

  std::size_t size() const { return groups.front()->size(); }
};

// The longest phrase that ASCII text starts with.
std::optional<DatePhrase> first_date_phrase(std::string_view text);

}  // namespace ostraca::query
