#pragma once

#include <optional>

#include "server/query/expression/calendar.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {

// The time in a date, a timestamp or an ObjectId; empty for any other value.
inline std::optional<Date> time_of(Value value) {
  switch (value.type()) {
    case Type::kDate: return value.as_date();
    case Type::kTimestamp: return Date{value.as_timestamp().seconds * kMillisPerSecond};
    case Type::kObjectId: {
      // MongoDB reads these seconds as signed, unlike its drivers.
      const std::uint32_t seconds = big_endian(load<std::uint32_t>(value.bytes().data()));
      return Date{static_cast<std::int32_t>(seconds) * kMillisPerSecond};
    }
    default: return std::nullopt;
  }
}

inline Date date_argument(const Call& call, Value value, int code = 16006) {
  const std::optional<Date> date = time_of(value);
  if (!date) call.reject(code, "a date", value);
  return *date;
}

// UTC if the argument was not given, and empty if it is null.
inline std::optional<Zone> zone_argument(const Call& call, std::size_t index) {
  if (!call.has(index)) return Zone();
  const Value name = call.evaluate(index);
  if (name.is_nullish()) return std::nullopt;
  return Zone::parse(call.string(name, 40517));
}

}  // namespace ostraca::query
