#include "server/query/expression/date_text.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "proto/error.h"
#include "server/query/expression/date_reading.h"

namespace ostraca::query {
namespace {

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
  std::string text = std::to_string(number);
  if (std::ssize(text) < width) text.insert(0, width - text.size(), '0');
  return text;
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

class FormattedReader : private DateReading {
 public:
  FormattedReader(std::string_view given, std::string_view format)
      : DateReading{given}, rest_(given) {
    for (std::size_t at = 0; at < format.size(); ++at) {
      if (format[at] == '%' && format[++at] != '%') {
        read_part(format[at]);
      } else {
        require(skip(format[at]));
      }
    }
    require(rest_.empty());
  }

  Date finish(const Zone& zone) const {
    if (!iso_year_ && !iso_week_ && !iso_day_) return on(calendar_day(), zone);
    const int week = iso_week_.value_or(1);
    const int weekday = iso_day_.value_or(1);
    require(iso_year_ && !year && !month && !day);
    require(week >= 1 && week <= 53 && weekday >= 1 && weekday <= kDaysPerWeek);
    return on(day_of_iso_week(*iso_year_, week, weekday), zone);
  }

 private:
  bool skip(char c) {
    const bool found = rest_.starts_with(c);
    if (found) rest_.remove_prefix(1);
    return found;
  }
  std::string_view take_while(int (*belongs)(int), std::size_t most = std::string_view::npos) {
    const std::string_view ahead = rest_.substr(0, most);
    const std::string_view taken(
        ahead.begin(),
        std::ranges::find_if(ahead, [belongs](unsigned char c) { return belongs(c) == 0; }));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view digits(std::size_t least, std::size_t most) {
    const std::string_view taken = take_while(::isdigit, most);
    require(taken.size() >= least);
    return taken;
  }
  int number(std::size_t least_digits, std::size_t most_digits) {
    int value = 0;
    for (const char digit : digits(least_digits, most_digits)) value = value * 10 + (digit - '0');
    return value;
  }

  void read_day_of_year() {
    require(year.has_value());
    // From zero, unlike in formatting.
    const cctz::civil_day civil = cctz::civil_day(*year, 1, 1) + number(1, 3);
    year = civil.year();
    month = civil.month();
    day = civil.day();
  }

  void read_zone() {
    const char* const start = rest_.data();
    take_while(::isalpha);
    if (skip('+') || skip('-')) {
      take_while([](int c) { return c == ':' ? 1 : std::isdigit(c); });
    }
    offset_seconds = zone_offset({start, rest_.data()});
    require(offset_seconds.has_value());
  }

  void read_offset_minutes() {
    const bool is_behind = skip('-');
    require(is_behind || skip('+'));
    offset_seconds = number(1, 6) * (is_behind ? -kSecondsPerMinute : kSecondsPerMinute);
  }

  void read_part(char specifier) {
    switch (specifier) {
      case 'Y': year = number(1, 4); break;
      case 'm': month = number(1, 2); break;
      case 'b':
      case 'B': month = month_named(take_while(::isalpha)); break;
      case 'd': day = number(1, 2); break;
      case 'j': read_day_of_year(); break;
      case 'H': hour = number(1, 2); break;
      case 'M': minute = number(2, 2); break;
      case 'S': second = number(2, 2); break;
      case 'L': millisecond = fraction_millis(digits(1, 3)); break;
      case 'G': iso_year_ = number(1, 4); break;
      case 'V': iso_week_ = number(1, 2); break;
      case 'u': iso_day_ = number(1, 1); break;
      case 'z': read_zone(); break;
      default: read_offset_minutes();
    }
  }

  std::string_view rest_;
  std::optional<int> iso_year_;
  std::optional<int> iso_week_;
  std::optional<int> iso_day_;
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
  if (!format) return parse_free_form_date(text, zone);
  require_input_format(*format);
  return FormattedReader(text, *format).finish(zone);
}

}  // namespace ostraca::query
