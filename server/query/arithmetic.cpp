#include "server/query/arithmetic.h"

#include <cstdint>

#include "proto/decimal.h"

namespace ostraca::query {
namespace {

struct Operation {
  __int128 (*on_integers)(__int128, __int128);
  double (*on_doubles)(double, double);
  Decimal (*on_decimals)(Decimal, Decimal);
};

constexpr auto kPlus = [](auto left, auto right) { return left + right; };
constexpr auto kMinus = [](auto left, auto right) { return left - right; };
constexpr auto kTimes = [](auto left, auto right) { return left * right; };

bool fits_long(__int128 number) { return static_cast<std::int64_t>(number) == number; }

Value integer_value(std::int64_t number, Type type) {
  return type == Type::kInt ? Value::narrowest(number) : Value(number);
}

Value apply(const Operation& operation, Value left, Value right, Arena& arena) {
  const Type type = wider_type(left.type(), right.type());
  if (type == Type::kDecimal) {
    return decimal_value(operation.on_decimals(left.to_decimal(), right.to_decimal()), arena);
  }
  if (type != Type::kDouble) {
    const __int128 exact = operation.on_integers(left.as_long(), right.as_long());
    if (fits_long(exact)) return integer_value(static_cast<std::int64_t>(exact), type);
  }
  return operation.on_doubles(left.to_double(), right.to_double());
}

}  // namespace

Type wider_type(Type left, Type right) {
  for (const Type type : {Type::kDecimal, Type::kDouble, Type::kLong}) {
    if (left == type || right == type) return type;
  }
  return Type::kInt;
}

Value add_numbers(Value left, Value right, Arena& arena) {
  return apply({kPlus, kPlus, decimal::add}, left, right, arena);
}

Value subtract_numbers(Value left, Value right, Arena& arena) {
  return apply({kMinus, kMinus, decimal::subtract}, left, right, arena);
}

Value multiply_numbers(Value left, Value right, Arena& arena) {
  return apply({kTimes, kTimes, decimal::multiply}, left, right, arena);
}

}  // namespace ostraca::query
