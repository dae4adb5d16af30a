#include "server/query/expression/date_text.h"

#include <strings.h>

#include <cctype>
#include <cstdlib>

#include "proto/error.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kMonthNames[] = {"January",   "February", "March",    "April",
                                            "May",       "June",     "July",     "August",
                                            "September", "October",  "November", "December"};
constexpr std::size_t kShortNameSize = 3;

struct NamedOffset {
  std::string_view name;
  int hours;
};

constexpr NamedOffset kZoneAbbreviations[] = {
    {"Z", 0},    {"UTC", 0},  {"GMT", 0},  {"EST", -5}, {"EDT", -4}, {"CST", -6},
    {"CDT", -5}, {"MST", -7}, {"MDT", -6}, {"PST", -8}, {"PDT", -7}, {"BST", 1},
    {"CET", 1},  {"CEST", 2}, {"EET", 2},  {"EEST", 3}, {"JST", 9},  {"KST", 9},
};

void require_format(std::string_view format, std::string_view specifiers) {
  for (std::size_t at = format.find('%'); at != format.npos; at = format.find('%', at + 2)) {
    if (at + 1 == format.size()) fail(ErrorCode{18535}, "Unmatched '%' at end of format string");
    if (specifiers.find(format[at + 1]) == specifiers.npos) {
      fail(ErrorCode{18536}, "The format string has an unknown specifier at byte {}", at);
    }
  }
}

std::string padded(std::int64_t number, int width) {
  if (number < 0 || number > 9999) {
    fail(ErrorCode{18537}, "Only years from 0 to 9999 can be written, not {}", number);
  }
  return fmt::format("{:0{}}", number, width);
}

std::string format_part(char specifier, const LocalTime& time) {
  const int offset_minutes = time.offset_seconds / kSecondsPerMinute;
  const std::string_view month = kMonthNames[time.civil.month() - 1];
  switch (specifier) {
    case 'Y': return padded(time.civil.year(), 4);
    case 'm': return padded(time.civil.month(), 2);
    case 'd': return padded(time.civil.day(), 2);
    case 'H': return padded(time.civil.hour(), 2);
    case 'M': return padded(time.civil.minute(), 2);
    case 'S': return padded(time.civil.second(), 2);
    case 'L': return padded(time.millisecond, 3);
    case 'j': return padded(time.day_of_year(), 3);
    case 'w': return padded(time.day_of_week(), 1);
    case 'u': return padded(time.iso_day_of_week(), 1);
    case 'U': return padded(time.week(), 2);
    case 'V': return padded(time.iso_week(), 2);
    case 'G': return padded(time.iso_week_year(), 4);
    case 'b': return std::string(month.substr(0, kShortNameSize));
    case 'B': return std::string(month);
    case 'Z': return std::to_string(offset_minutes);
    case 'z':
      return fmt::format("{}{:02}{:02}", offset_minutes < 0 ? '-' : '+',
                         std::abs(offset_minutes) / 60, std::abs(offset_minutes) % 60);
    default: return "%";
  }
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

bool same_word(std::string_view left, std::string_view right) {
  return left.size() == right.size() && ::strncasecmp(left.data(), right.data(), left.size()) == 0;
}

class DateParser {
 public:
  explicit DateParser(std::string_view text) : text_(text), rest_(text) {}

  void read_formatted(std::string_view format) {
    for (std::size_t at = 0; at < format.size(); ++at) {
      if (format[at] == '%' && format[++at] != '%') {
        read_part(format[at]);
      } else {
        require(skip(format[at]));
      }
    }
  }

  void read_free_form() {
    skip_any(" ");
    read_day();
    skip_any(" ,Tt");
    if (digits_ahead() > 0) read_time();
    skip_any(" ");
    if (!rest_.empty()) read_zone();
    skip_any(" ");
  }

  Date finish(const Zone& zone) const {
    require(rest_.empty() && hour_ < 24 && minute_ < 60 && second_ < 60);
    if (zone_ && !zone.is_utc()) {
      fail(ErrorCode::kConversionFailure, "The date '{}' has a zone, and so takes no other", text_);
    }
    const cctz::civil_second midnight = day();
    const int seconds = hour_ * kSecondsPerHour + minute_ * kSecondsPerMinute + second_;
    return *zone_.value_or(zone).to_date(midnight + seconds, millisecond_);
  }

 private:
  void require(bool condition) const {
    if (!condition) fail(ErrorCode::kConversionFailure, "Error parsing date string '{}'", text_);
  }

  cctz::civil_day day() const {
    if (iso_year_) {
      require(!year_ && !month_ && !day_);
      require(iso_week_ >= 1 && iso_week_ <= 53 && iso_day_ >= 1 && iso_day_ <= kDaysPerWeek);
      return day_of_iso_week(*iso_year_, iso_week_, iso_day_);
    }
    require(year_.has_value());
    if (day_of_year_) return cctz::civil_day(*year_, 1, 1) + *day_of_year_;
    require(month_ && day_);
    const cctz::civil_day named(*year_, *month_, *day_);
    require(named.month() == *month_ && named.day() == *day_);
    return named;
  }

  bool skip(char c) {
    const bool found = rest_.starts_with(c);
    if (found) rest_.remove_prefix(1);
    return found;
  }
  void skip_any(std::string_view set) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(set), rest_.size()));
  }
  std::size_t digits_ahead() const {
    return std::min(rest_.find_first_not_of("0123456789"), rest_.size());
  }
  std::string_view word_ahead() const {
    std::size_t size = 0;
    while (size < rest_.size() && is_letter(rest_[size])) ++size;
    return rest_.substr(0, size);
  }
  bool skip_word(std::string_view word) {
    const bool found = same_word(word_ahead(), word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }

  int number(int most_digits) {
    require(digits_ahead() > 0);
    int value = 0;
    for (; most_digits > 0 && !rest_.empty() && is_digit(rest_.front()); --most_digits) {
      value = value * 10 + (rest_.front() - '0');
      rest_.remove_prefix(1);
    }
    return value;
  }

  int fraction() {
    int millis = number(1) * 100;
    for (int scale = 10; !rest_.empty() && is_digit(rest_.front()); scale /= 10) {
      millis += number(1) * scale;
    }
    return millis;
  }

  int month_name() {
    int month = 1;
    for (const std::string_view name : kMonthNames) {
      if (skip_word(name) || skip_word(name.substr(0, kShortNameSize))) break;
      ++month;
    }
    require(month <= std::ssize(kMonthNames));
    return month;
  }

  int sign() {
    if (skip('-')) return -1;
    require(skip('+'));
    return 1;
  }

  void read_zone() {
    for (const auto& [name, hours] : kZoneAbbreviations) {
      if (!zone_ && skip_word(name)) zone_ = Zone(hours * kSecondsPerHour);
    }
    if (zone_ && !rest_.starts_with('+') && !rest_.starts_with('-')) return;
    const int direction = sign();
    int seconds = number(digits_ahead() == 3 ? 1 : 2) * kSecondsPerHour;
    if (skip(':') || digits_ahead() > 0) seconds += number(2) * kSecondsPerMinute;
    zone_ = Zone(direction * seconds);
  }

  void read_part(char specifier) {
    switch (specifier) {
      case 'Y': year_ = number(4); break;
      case 'm': month_ = number(2); break;
      case 'b':
      case 'B': month_ = month_name(); break;
      case 'd': day_ = number(2); break;
      case 'j': day_of_year_ = number(3); break;
      case 'H': hour_ = number(2); break;
      case 'M': minute_ = number(2); break;
      case 'S': second_ = number(2); break;
      case 'L': millisecond_ = fraction(); break;
      case 'G': iso_year_ = number(4); break;
      case 'V': iso_week_ = number(2); break;
      case 'u': iso_day_ = number(1); break;
      case 'z': read_zone(); break;
      default: {
        const int direction = sign();
        zone_ = Zone(direction * number(4) * kSecondsPerMinute);
      }
    }
  }

  void read_day() {
    if (digits_ahead() >= 4) return read_year_first();
    if (digits_ahead() == 0) {
      month_ = month_name();
      skip_any(" .-");
      day_ = digits_ahead() == 4 ? 1 : number(2);
      skip_ordinal();
    } else if (const int first = number(2); skip('/')) {
      month_ = first;
      day_ = number(2);
    } else {
      day_ = first;
      skip_ordinal();
      skip_any(" .-");
      month_ = digits_ahead() > 0 ? number(2) : month_name();
    }
    skip_any(" ,./-");
    require(digits_ahead() == 4);
    year_ = number(4);
  }

  void read_year_first() {
    year_ = number(4);
    skip_any("-/");
    month_ = digits_ahead() > 0 ? number(2) : month_name();
    skip_any("-/");
    day_ = rest_.empty() ? 1 : number(2);
  }

  void skip_ordinal() {
    for (const std::string_view suffix : {"st", "nd", "rd", "th"}) skip_word(suffix);
  }

  void read_time() {
    hour_ = number(2);
    if (skip(':') || digits_ahead() > 0) minute_ = number(2);
    if (skip(':') || digits_ahead() > 0) second_ = number(2);
    if (skip('.')) millisecond_ = fraction();
    skip_any(" ");
    if (skip_word("am")) {
      hour_ %= 12;
    } else if (skip_word("pm")) {
      hour_ = hour_ % 12 + 12;
    }
  }

  std::string_view text_;
  std::string_view rest_;
  std::optional<int> year_;
  std::optional<int> month_;
  std::optional<int> day_;
  std::optional<int> day_of_year_;  // From zero, unlike in formatting.
  std::optional<int> iso_year_;
  int iso_week_ = 1;
  int iso_day_ = 1;
  int hour_ = 0;
  int minute_ = 0;
  int second_ = 0;
  int millisecond_ = 0;
  std::optional<Zone> zone_;
};

}  // namespace

void require_output_format(std::string_view format) {
  require_format(format, "%YmdHMSLjwuUVGbBzZ");
}
void require_input_format(std::string_view format) { require_format(format, "%YmdHMSLjuVGbBzZ"); }

std::string format_date(Date date, std::string_view format, const Zone& zone) {
  require_output_format(format);
  const LocalTime time = zone.to_local(date);
  std::string text;
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] == '%') {
      text += format_part(format[++at], time);
    } else {
      text += format[at];
    }
  }
  return text;
}

std::string format_timestamp(ClusterTime time) {
  const cctz::civil_second civil = Zone().to_local({time.seconds * kMillisPerSecond}).civil;
  return fmt::format("{} {:2} {:02}:{:02}:{:02}:{}",
                     kMonthNames[civil.month() - 1].substr(0, kShortNameSize), civil.day(),
                     civil.hour(), civil.minute(), civil.second(), time.increment);
}

Date parse_date(std::string_view text, std::optional<std::string_view> format, const Zone& zone) {
  DateParser parser(text);
  if (format) {
    require_input_format(*format);
    parser.read_formatted(*format);
  } else {
    parser.read_free_form();
  }
  return parser.finish(zone);
}

}  // namespace ostraca::query
