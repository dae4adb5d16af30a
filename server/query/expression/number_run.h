#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "proto/value.h"

namespace ostraca::query {

// What some values of one type come to: ints, longs, dates, or doubles that are not NaN.
struct NumberRun {
  // The total is exactly high + low, which are both longs or both doubles.
  struct Total {
    Value high;
    Value low;
  };

  std::int64_t count = 0;
  Value min;  // Of equal values (0 and -0), the first.
  Value max;
  std::optional<Total> total;  // Empty for dates, and where two numbers cannot hold it.
};

// There is at least one value. `type` is that of the integers.
NumberRun summarize(std::span<const std::int64_t> integers, Type type);
std::optional<NumberRun> summarize(std::span<const double> reals);  // Empty if one is NaN.

}  // namespace ostraca::query
