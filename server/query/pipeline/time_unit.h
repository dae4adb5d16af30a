#pragma once

#include <cstdint>
#include <string_view>

#include "server/query/expression/expression.h"

namespace ostraca::query {

// A unit of $dateAdd, counted in UTC. Immutable.
class TimeUnit {
 public:
  // Throws Error(FailedToParse) for an unknown name.
  TimeUnit(std::string_view name, const Environment& environment);

  Date add(Date date, std::int64_t amount) const;
  // Zero for a month and above, whose lengths vary.
  std::int64_t millis() const { return millis_; }

 private:
  Document spec_;
  Expression sum_;
  std::int64_t millis_ = 0;
};

}  // namespace ostraca::query
