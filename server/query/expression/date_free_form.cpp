// Reads a date that comes without a format, phrase by phrase.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>
#include <utility>

#include "server/query/expression/date_phrases.h"
#include "server/query/expression/date_reading.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kMaxTextBytes = 512;
constexpr std::string_view kBlanks{" \t\n\v\f\r\0", 7};
constexpr std::string_view kUnbreakableSpaces[] = {"\u00A0", "\u202F"};
constexpr std::string_view kWeekdays[] = {"mon", "tue", "wed", "thu", "fri", "sat", "sun"};
constexpr std::string_view kOrdinals[] = {"first", "second", "third",    "fourth",
                                          "fifth", "sixth",  "seventh",  "eighth",
                                          "ninth", "tenth",  "eleventh", "twelfth"};
constexpr int kWorkdaysPerWeek = 5;

// What phrases such as "+2 weeks" add.
struct Shift {
  std::int64_t months = 0;
  std::int64_t days = 0;
  std::int64_t workdays = 0;
  std::int64_t millis = 0;
};

struct Unit {
  std::string_view prefix;
  std::int64_t Shift::* field;
  std::int64_t size;
};

constexpr Unit kUnits[] = {
    {"ms", &Shift::millis, 1},
    {"milli", &Shift::millis, 1},
    {"sec", &Shift::millis, kMillisPerSecond},
    {"min", &Shift::millis, kMillisPerSecond* kSecondsPerMinute},
    {"hour", &Shift::millis, kMillisPerSecond* kSecondsPerHour},
    {"day", &Shift::days, 1},
    {"weekday", &Shift::workdays, 1},
    {"week", &Shift::days, kDaysPerWeek},
    {"fortnight", &Shift::days, std::int64_t{2} * kDaysPerWeek},
    {"month", &Shift::months, 1},
    {"year", &Shift::months, 12},
};

bool starts_with_word(std::string_view text, std::string_view prefix) {
  return same_word(text.substr(0, prefix.size()), prefix);
}

// The first number in the text, which may have a sign.
std::int64_t number_in(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.begin() + text.find_first_not_of("+- "), text.end(), number);
  return text.starts_with('-') ? -number : number;
}

int small_number_in(std::string_view text) { return static_cast<int>(number_in(text)); }

std::int64_t year_in(std::string_view digits) {
  constexpr int kFirstShortYear = 70;
  const std::int64_t year = number_in(digits);
  if (digits.size() >= 4 || year >= 100) return year;
  return year + (year < kFirstShortYear ? 2000 : 1900);
}

std::int64_t amount_in(std::string_view text) {
  if (std::isalpha(text.front()) == 0) return number_in(text);
  for (int index = 0; index < std::ssize(kOrdinals); ++index) {
    if (same_word(text, kOrdinals[index])) return index + 1;
  }
  if (same_word(text, "this")) return 0;
  return same_word(text, "next") ? 1 : -1;
}

cctz::weekday weekday_in(std::string_view text) {
  const auto is_named = [text](std::string_view name) { return starts_with_word(text, name); };
  return static_cast<cctz::weekday>(std::ranges::find_if(kWeekdays, is_named) - kWeekdays);
}

cctz::civil_day add_workdays(cctz::civil_day day, std::int64_t count) {
  if (count == 0) return day;
  const int step = count < 0 ? -1 : 1;
  const std::int64_t weeks = (count - step) / kWorkdaysPerWeek;
  day += weeks * kDaysPerWeek;
  for (count -= weeks * kWorkdaysPerWeek; count != 0;) {
    day += step;
    if (cctz::get_weekday(day) < cctz::weekday::saturday) count -= step;
  }
  return day;
}

// The text with one kind of blank, or nothing if it is too long or not ASCII.
std::string simplified(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  if (text.size() > kMaxTextBytes) return {};
  std::string plain(text);
  for (const std::string_view space : kUnbreakableSpaces) {
    for (std::size_t at = plain.find(space); at != plain.npos; at = plain.find(space, at)) {
      plain.replace(at, space.size(), " ");
    }
  }
  for (char& c : plain) {
    if (static_cast<unsigned char>(c) >= 0x80) return {};
    if (c < ' ' && kBlanks.find(c) != kBlanks.npos) c = ' ';
  }
  return plain;
}

class FreeFormReader : private DateReading {
 public:
  explicit FreeFormReader(std::string_view given) : DateReading{given} {
    const std::string plain = simplified(given);
    std::string_view rest = plain;
    while (true) {
      rest.remove_prefix(std::min(rest.find_first_not_of(" .,"), rest.size()));
      if (rest.empty()) break;
      const std::optional<DatePhrase> phrase = first_date_phrase(rest);
      require(phrase.has_value());
      read(*phrase);
      rest.remove_prefix(phrase->size());
      // Or a year of five digits would be read as a time and a short year.
      const bool splits_number = !rest.empty() && std::isdigit(rest.front()) != 0 &&
                                 std::isdigit(phrase->groups.front()->back()) != 0;
      require(!splits_number);
    }
  }

  Date finish(const Zone& zone) const {
    const Date date = on(shifted(calendar_day()), zone);
    std::int64_t millis = 0;
    require(!__builtin_add_overflow(date.millis, shift_.millis, &millis));
    return {millis};
  }

 private:
  void read(const DatePhrase& phrase) {
    if (phrase.kind == PhraseKind::kTimeOrYear && has_time_) {
      year = number_in(*phrase.groups.front());
      return;
    }
    amount_ = 0;
    begin(phrase.kind);
    for (std::size_t index = 0; index < phrase.parts.size(); ++index) {
      if (const auto& group = phrase.groups[index + 1]) take(phrase.parts[index], *group);
    }
    const bool is_year_and_month = phrase.parts.size() == 2 && year && month && !day;
    if (phrase.kind == PhraseKind::kDate && is_year_and_month) day = 1;
    if (phrase.kind == PhraseKind::kEpochSeconds && phrase.groups[1]->starts_with('-')) {
      millisecond = -millisecond;
    }
  }

  void begin_date() { require(!std::exchange(has_date_, true)); }
  void begin_time() {
    require(!has_time_);
    forget_time();
    has_time_ = true;
  }
  void forget_time() {
    hour = minute = second = millisecond = 0;
    has_time_ = false;
  }

  void begin(PhraseKind kind) {
    using enum PhraseKind;
    switch (kind) {
      case kDate: return begin_date();
      case kDateAndTime: begin_date(); return begin_time();
      case kTime:
      case kTimeOrYear: return begin_time();
      case kNoon:
        forget_time();
        has_time_ = true;
        hour = 12;
        return;
      case kYesterday: shift_.days = -1; return forget_time();
      case kTomorrow: shift_.days = 1; return forget_time();
      case kToday:
      case kEpochSeconds: return forget_time();
      case kAgo: shift_ = {-shift_.months, -shift_.days, -shift_.workdays, -shift_.millis}; return;
      case kFirstOfMonth:
      case kLastOfMonth:
      case kWeekdayOfMonth: within_month_ = kind; return;
      case kOther: return;
    }
  }

  void take(DatePart part, std::string_view word) {
    using enum DatePart;
    switch (part) {
      case kYear: year = year_in(word); break;
      case kMonth:
        month = std::isdigit(word[0]) != 0 ? small_number_in(word) : month_named(word);
        break;
      case kDay: day = small_number_in(word); break;
      case kIsoWeek: set_day(day_of_iso_week(*year, number_in(word), 1)); break;
      case kIsoDay: set_day(calendar_day() + (number_in(word) - 1)); break;
      case kHour: hour = small_number_in(word); break;
      case kMinute: minute = small_number_in(word); break;
      case kSecond: second = small_number_in(word); break;
      case kFraction: millisecond = fraction_millis(word); break;
      case kMeridian:
        require(hour <= 12);
        hour = hour % 12 + (starts_with_word(word, "p") ? 12 : 0);
        break;
      case kZone: set_offset(zone_offset(word)); break;
      case kEpochSeconds:
        set_day(cctz::civil_day());
        set_offset(0);
        shift_.millis += number_in(word) * kMillisPerSecond;
        break;
      case kAmount: amount_ = amount_in(word); break;
      case kUnit: add_amount(word); break;
      case kWeekday:
        weekday_ = weekday_in(word);
        weekday_count_ = amount_;
        forget_time();
    }
  }

  void set_day(cctz::civil_day civil) {
    year = civil.year();
    month = civil.month();
    day = civil.day();
  }
  void set_offset(std::optional<int> seconds) {
    require(seconds && !offset_seconds);
    offset_seconds = seconds;
  }
  void add_amount(std::string_view word) {
    const auto is_named = [word](const Unit& unit) { return starts_with_word(word, unit.prefix); };
    const Unit& unit = *std::ranges::find_if(kUnits, is_named);
    shift_.*unit.field += amount_ * unit.size;
  }

  // The count is 0 for the first such day from this one on, 1 for the next, and -1 for the last.
  cctz::civil_day to_weekday(cctz::civil_day from) const {
    if (weekday_count_ == 0) return cctz::next_weekday(from - 1, *weekday_);
    if (weekday_count_ < 0) {
      return cctz::prev_weekday(from, *weekday_) + (weekday_count_ + 1) * kDaysPerWeek;
    }
    return cctz::next_weekday(from, *weekday_) + (weekday_count_ - 1) * kDaysPerWeek;
  }

  cctz::civil_day shifted(cctz::civil_day from) const {
    if (weekday_ && within_month_ != PhraseKind::kWeekdayOfMonth) from = to_weekday(from);
    const cctz::civil_month target = cctz::civil_month(from) + shift_.months;
    const cctz::civil_day first(target);
    const cctz::civil_day next_first(target + 1);
    switch (within_month_) {
      case PhraseKind::kFirstOfMonth: return first;
      case PhraseKind::kLastOfMonth: return next_first - 1;
      case PhraseKind::kWeekdayOfMonth:
        return to_weekday(weekday_count_ < 0 ? next_first : first - 1) + shift_.days;
      default: return add_workdays(first + (from.day() - 1) + shift_.days, shift_.workdays);
    }
  }

  bool has_date_ = false;
  bool has_time_ = false;
  std::int64_t amount_ = 0;  // Of the phrase being read.
  Shift shift_;
  std::optional<cctz::weekday> weekday_;
  std::int64_t weekday_count_ = 0;
  PhraseKind within_month_ = PhraseKind::kOther;
};

}  // namespace

Date parse_free_form_date(std::string_view text, const Zone& zone) {
  return FreeFormReader(text).finish(zone);
}

}  // namespace ostraca::query
