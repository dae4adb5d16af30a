#include "server/query/pipeline/window/numbers.h"

#include <cmath>
#include <limits>

#include "proto/compare.h"
#include "proto/decimal.h"
#include "proto/error.h"

namespace ostraca::query::window {

std::optional<std::int32_t> to_exact_int(Value number) {
  const std::optional<std::int64_t> whole = number.to_exact_long();
  if (!whole || *whole != static_cast<std::int32_t>(*whole)) return std::nullopt;
  return static_cast<std::int32_t>(*whole);
}

bool is_finite(Value number) {
  if (number.type() != Type::kDecimal) return std::isfinite(number.to_double());
  return !number.is_nan() && !decimal::is_infinite(number.as_decimal());
}

Value quotient(Value dividend, Value divisor, Arena& arena) {
  if (wider_type(dividend.type(), divisor.type()) != Type::kDecimal) {
    return dividend.to_double() / divisor.to_double();
  }
  return decimal_value(decimal::divide(dividend.to_decimal(), divisor.to_decimal()), arena);
}

Value difference(Value to, Value from, Arena& arena) {
  if (to.is_number() && from.is_number()) return subtract_numbers(to, from, arena);
  if (to.type() != Type::kDate || from.type() != Type::kDate) {
    fail(ErrorCode::kTypeMismatch, "Cannot subtract {} from {}", type_name(from.type()),
         type_name(to.type()));
  }
  return subtract_numbers(to.as_date().millis, from.as_date().millis, arena);
}

void SlidingSum::Part::change(Value term, int sign) {
  count += sign;
  if (count == 0) {
    sum = {};  // Whatever rounding has left behind goes too.
  } else if (sign > 0) {
    sum.add(term);
  } else if (term.is_integer()) {
    // In two steps, since the least long has no negative.
    sum.add(~term.as_long());
    sum.add(1);
  } else if (term.type() == Type::kDouble) {
    sum.add(-term.as_double());
  } else {
    sum.add(decimal::multiply(term.as_decimal(), decimal::from_long(-1)));
  }
}

void SlidingSum::change(Value number, int sign) {
  count_ += sign;
  if (number.is_integer()) return integers_.change(number, sign);
  const bool is_decimal = number.type() == Type::kDecimal;
  if (is_finite(number)) return (is_decimal ? decimals_ : doubles_).change(number, sign);
  if (is_decimal) decimals_.change(decimal::from_long(0), sign);
  if (number.is_nan()) {
    nans_ += sign;
  } else {
    (compare(number, 0) > 0 ? positive_infinities_ : negative_infinities_) += sign;
  }
}

std::optional<double> SlidingSum::non_finite_total() const {
  using Limits = std::numeric_limits<double>;
  if (nans_ > 0 || (positive_infinities_ > 0 && negative_infinities_ > 0)) {
    return Limits::quiet_NaN();
  }
  if (positive_infinities_ > 0) return Limits::infinity();
  if (negative_infinities_ > 0) return -Limits::infinity();
  return std::nullopt;
}

Value SlidingSum::total(Arena& arena) const {
  if (const std::optional<double> special = non_finite_total()) {
    return decimals_.count > 0 ? decimal_value(decimal::from_double(*special), arena) : *special;
  }
  Sum all = integers_.sum;
  if (doubles_.count > 0) all.add(doubles_.sum.total(arena));
  if (decimals_.count > 0) all.add(decimals_.sum.total(arena));
  const Value total = all.total(arena);
  return total.is_integer() ? Value::narrowest(total.as_long()) : total;
}

}  // namespace ostraca::query::window
