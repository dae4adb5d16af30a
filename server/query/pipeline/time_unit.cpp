#include "server/query/pipeline/time_unit.h"

#include <chrono>

namespace ostraca::query {

TimeUnit::TimeUnit(std::string_view name, const Environment& environment)
    : spec_{{"$dateAdd", Document{{"startDate", "$date"},
                                  {"unit", Document{{"$literal", name}}},
                                  {"amount", "$amount"}}}},
      sum_(Expression::parse(spec_, environment)) {
  const std::chrono::milliseconds length(add(Date{0}, 1).millis);
  if (length <= std::chrono::weeks(1)) millis_ = length.count();
}

Date TimeUnit::add(Date date, std::int64_t amount) const {
  std::int64_t result = 0;
  if (millis_ != 0 && !__builtin_mul_overflow(amount, millis_, &result) &&
      !__builtin_add_overflow(result, date.millis, &result)) {
    return Date{result};
  }
  Arena arena;
  return sum_.evaluate(Document{{"date", date}, {"amount", amount}}, arena).as_date();
}

}  // namespace ostraca::query
