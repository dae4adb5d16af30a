#include "server/query/pipeline/window/numbers.h"

#include <cmath>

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

void SlidingSum::change(Value number, int sign) {
  count_ += sign;
  const bool is_decimal = number.type() == Type::kDecimal;
  if (!is_decimal || !is_finite(number)) {
    const Value term = is_decimal ? Value(number.to_double()) : number;
    sign > 0 ? others_.add(term) : others_.remove(term);
  }
  if (!is_decimal) return;

  // A decimal leaves its places in the total until the last one has gone.
  decimal_count_ += sign;
  if (decimal_count_ == 0) {
    decimals_ = {};
  } else {
    const Decimal finite = is_finite(number) ? number.as_decimal() : Decimal();
    decimals_.add(decimal::multiply(finite, decimal::from_long(sign)));
  }
}

Value SlidingSum::total(Arena& arena) const {
  Sum all = others_;
  if (decimal_count_ > 0) all.add(decimals_.total(arena));
  const Value total = all.total(arena);
  return total.is_integer() ? Value::narrowest(total.as_long()) : total;
}

}  // namespace ostraca::query::window
