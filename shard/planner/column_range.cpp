#include "shard/planner/column_range.h"

#include <cmath>
#include <limits>

#include "server/query/match/predicate.h"

namespace ostraca::shard {
namespace {

using query::Test;

// Up to here a double and a long can each hold the other's whole numbers.
constexpr double kExactLimit = 0x1p53;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The values of a column's type that lie nearest to an operand.
template <class Number>
struct Neighbours {
  Number below;
  Number at_or_below;
  Number at_or_above;
  Number above;
};

std::optional<Neighbours<double>> neighbours(Value operand, Type /*type*/, double /*tag*/) {
  if (operand.type() != Type::kDouble && !operand.is_integer()) return std::nullopt;
  const double number = operand.to_double();
  const double limit = operand.is_integer() ? kExactLimit : kInfinity;
  if (std::isnan(number) || std::abs(number) >= limit) return std::nullopt;
  return {{std::nextafter(number, -kInfinity), number, number, std::nextafter(number, kInfinity)}};
}

std::optional<Neighbours<std::int64_t>> neighbours(Value operand, Type type, std::int64_t /*tag*/) {
  if (type == Type::kMissing) return std::nullopt;
  if (type == Type::kDate ? operand.type() == Type::kDate : operand.is_integer()) {
    const std::int64_t number = ColumnRange<std::int64_t>::number(operand);
    if (number == INT64_MIN || number == INT64_MAX) return std::nullopt;
    return {{number - 1, number, number, number + 1}};
  }
  if (type == Type::kDate || operand.type() != Type::kDouble || operand.is_nan() ||
      std::abs(operand.as_double()) >= kExactLimit) {
    return std::nullopt;
  }
  const auto floor = static_cast<std::int64_t>(std::floor(operand.as_double()));
  const auto ceiling = static_cast<std::int64_t>(std::ceil(operand.as_double()));
  return {{ceiling - 1, floor, ceiling, floor + 1}};
}

// NaN lies in no range, as it matches no comparison with another number.
template <class Number>
[[gnu::always_inline]] inline void unmark(const Number* __restrict values, Number least,
                                          Number most, std::span<std::uint8_t> marks) {
  for (std::size_t row = 0; row < marks.size(); ++row) {
    marks[row] &= static_cast<int>(values[row] >= least) & static_cast<int>(values[row] <= most);
  }
}

[[gnu::target_clones("avx2", "default")]] void unmark_outside(const double* values, double least,
                                                              double most,
                                                              std::span<std::uint8_t> marks) {
  unmark(values, least, most, marks);
}

[[gnu::target_clones("avx2", "default")]] void unmark_outside(const std::int64_t* values,
                                                              std::int64_t least, std::int64_t most,
                                                              std::span<std::uint8_t> marks) {
  unmark(values, least, most, marks);
}

}  // namespace

template <class Number>
std::optional<ColumnRange<Number>> ColumnRange<Number>::of(const query::Predicate& test,
                                                           Type type) {
  using Limits = std::numeric_limits<Number>;
  constexpr Number kMost = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr Number kLeast = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (test.test < Test::kLessOrEqual || test.test > Test::kGreaterOrEqual) return std::nullopt;
  const std::optional<Neighbours<Number>> near = neighbours(test.operand, type, Number());
  if (!near) return std::nullopt;
  switch (test.test) {
    case Test::kLess: return {{kLeast, near->below}};
    case Test::kLessOrEqual: return {{kLeast, near->at_or_below}};
    case Test::kGreater: return {{near->above, kMost}};
    case Test::kGreaterOrEqual: return {{near->at_or_above, kMost}};
    default: return {{near->at_or_above, near->at_or_below}};
  }
}

template <class Number>
Number ColumnRange<Number>::number(Value value) {
  if constexpr (std::is_same_v<Number, double>) {
    return value.as_double();
  } else {
    return value.type() == Type::kDate ? value.as_date().millis : value.as_long();
  }
}

template <class Number>
std::span<const Number> ColumnRange<Number>::numbers(const Column& column) {
  if constexpr (std::is_same_v<Number, double>) {
    return column.reals;
  } else {
    return column.integers;
  }
}

template <class Number>
void ColumnRange<Number>::unmark_others(std::span<const Number> values,
                                        std::span<std::uint8_t> marks) const {
  unmark_outside(values.data(), least, most, marks);
}

template struct ColumnRange<double>;
template struct ColumnRange<std::int64_t>;

}  // namespace ostraca::shard
