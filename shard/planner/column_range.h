#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "shard/bucket/bucket.h"

namespace ostraca::query {
struct Predicate;
}

namespace ostraca::shard {

// A comparison, as the values of a column that pass it. Both ends are included.
// `Number` is double, or std::int64_t for ints, longs and dates.
template <class Number>
struct ColumnRange {
  // Empty unless it is a comparison that comes to that exactly, for a column of this type.
  static std::optional<ColumnRange> of(const query::Predicate& test, Type type);
  static Number number(Value value);
  static std::span<const Number> numbers(const Column& column);

  // Clears the mark of each value outside the range, with vector instructions.
  void unmark_others(std::span<const Number> values, std::span<std::uint8_t> marks) const;

  Number least;
  Number most;
};

}  // namespace ostraca::shard
