// The four operations, remainders, rounding and bitwise operators.
#include <cmath>
#include <functional>
#include <limits>

#include "proto/decimal.h"
#include "server/query/arithmetic.h"
#include "server/query/decimal_math.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

using decimal_math::Rounding;

constexpr int kTypeMismatch = static_cast<int>(ErrorCode::kTypeMismatch);

bool is_date(Value value) { return value.type() == Type::kDate; }

// A running total stays a long when it passes through a number too large for an int.
Value narrowed(Value total, Type widest) {
  return widest == Type::kInt && total.is_integer() ? Value::narrowest(total.as_long()) : total;
}

Value shift_date(Date date, Value millis, int sign) {
  std::optional<std::int64_t> whole;
  if (millis.type() == Type::kDecimal) {
    whole = decimal::to_exact_long(
        decimal_math::quantize(millis.as_decimal(), 0, Rounding::kNearestEven));
  } else {
    whole = (millis.is_integer() ? millis : Value(std::round(millis.as_double()))).to_exact_long();
  }
  const __int128 shifted = date.millis + static_cast<__int128>(whole.value_or(0)) * sign;
  if (!whole || shifted != static_cast<std::int64_t>(shifted)) {
    fail(ErrorCode::kOverflow, "date overflow");
  }
  return Date{static_cast<std::int64_t>(shifted)};
}

Value add(const Call& call) {
  Value total = 0;
  Type widest = Type::kInt;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value term = call.evaluate(index);
    if (term.is_nullish()) return Value::null();
    if (is_date(term)) {
      if (is_date(total)) fail(ErrorCode{16612}, "only one date allowed in an $add expression");
      total = shift_date(term.as_date(), total, 1);
      continue;
    }
    if (!term.is_number()) call.reject(kTypeMismatch, "numbers or a date", term);
    widest = wider_type(widest, term.type());
    if (is_date(total)) {
      total = shift_date(total.as_date(), term, 1);
    } else {
      total = add_numbers(total, term, call.frame.arena());
    }
  }
  return narrowed(total, widest);
}

Value multiply(const Call& call) {
  Value product = 1;
  Type widest = Type::kInt;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value factor = call.evaluate(index);
    if (factor.is_nullish()) return Value::null();
    widest = wider_type(widest, call.number(factor, kTypeMismatch).type());
    product = multiply_numbers(product, factor, call.frame.arena());
  }
  return narrowed(product, widest);
}

Value subtract(const Call& call) {
  const Value left = call.evaluate(0);
  const Value right = call.evaluate(1);
  if (left.is_nullish() || right.is_nullish()) return Value::null();
  if (!is_date(left)) {
    return subtract_numbers(call.number(left, kTypeMismatch), call.number(right, kTypeMismatch),
                            call.frame.arena());
  }
  if (!is_date(right)) return shift_date(left.as_date(), call.number(right, kTypeMismatch), -1);
  return shift_date(left.as_date(), right.as_date().millis, -1).as_date().millis;
}

Value divide(const Call& call) {
  const Value left = call.evaluate(0);
  const Value right = call.evaluate(1);
  if (left.is_nullish() || right.is_nullish()) return Value::null();
  call.number(left, kTypeMismatch);
  if (!call.number(right, kTypeMismatch).truthy()) {
    fail(call.frame.is_grouping() ? ErrorCode{4848401} : ErrorCode::kBadValue,
         "can't $divide by zero");
  }
  if (wider_type(left.type(), right.type()) != Type::kDecimal) {
    return left.to_double() / right.to_double();
  }
  return call.frame.keep(decimal::divide(left.to_decimal(), right.to_decimal()));
}

Value modulo(const Call& call) {
  const Value left = call.evaluate(0);
  const Value right = call.evaluate(1);
  if (left.is_nullish() || right.is_nullish()) return Value::null();
  const Type type = wider_type(call.number(left, 16611).type(), call.number(right, 16611).type());
  if (!right.truthy()) {
    const int usual_code = type == Type::kDecimal ? 5733415 : 16610;
    fail(ErrorCode{call.frame.is_grouping() ? 4848403 : usual_code}, "can't $mod by zero");
  }
  if (type == Type::kDecimal) {
    return call.frame.keep(decimal_math::fmod(left.to_decimal(), right.to_decimal()));
  }
  if (type == Type::kDouble) return std::fmod(left.to_double(), right.to_double());
  // The least long divided by -1 would trap.
  const std::int64_t remainder = right.as_long() == -1 ? 0 : left.as_long() % right.as_long();
  return narrowed(remainder, type);
}

Value absolute(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  switch (call.number(input, 28765).type()) {
    case Type::kDouble: return std::abs(input.as_double());
    case Type::kDecimal: return call.frame.keep(decimal_math::abs(input.as_decimal()));
    default:
      if (input.as_long() == std::numeric_limits<std::int64_t>::min()) {
        fail(ErrorCode{28680}, "can't take $abs of the least long");
      }
      return narrowed(std::abs(input.as_long()), input.type());
  }
}

// $ceil and $floor.
template <Rounding kRounding>
Value to_whole(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (call.number(input, 28765).is_integer()) return input;
  if (input.type() == Type::kDecimal) {
    return call.frame.keep(decimal_math::quantize(input.as_decimal(), 0, kRounding));
  }
  return kRounding == Rounding::kUp ? std::ceil(input.as_double()) : std::floor(input.as_double());
}

int decimal_places(const Call& call, Value given) {
  constexpr int kLeastPlaces = -20;
  constexpr int kMostPlaces = 100;
  const std::int64_t places = call.coerce_to_long(call.number(given, 16004));
  call.int32(given, 51082);
  if (places < kLeastPlaces || places > kMostPlaces) {
    call.reject(51083, "a precision from -20 to 100", given);
  }
  return static_cast<int>(places);
}

// $round and $trunc work in decimal, where a number of places has an exact meaning.
template <Rounding kRounding>
Value to_places(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  call.number(input, 51081);
  const Value precision = call.evaluate_or(1, 0);
  if (precision.is_nullish()) return Value::null();
  const int places = decimal_places(call, precision);
  if (input.is_integer() && places >= 0) return input;
  const Decimal exact = input.type() == Type::kDouble
                            ? decimal_math::from_double_in_full(input.as_double())
                            : input.to_decimal();
  Decimal rounded = decimal_math::quantize(exact, -places, kRounding);
  if (decimal::is_nan(rounded)) rounded = decimal_math::with_all_digits(exact);
  if (input.type() == Type::kDecimal) return call.frame.keep(rounded);
  if (input.type() == Type::kDouble) return decimal::to_double(rounded);
  const std::optional<std::int64_t> whole = decimal::to_exact_long(rounded);
  if (!whole) call.reject(51080, "a result that fits a long", input);
  return narrowed(*whole, input.type());
}

template <class Combine, std::int64_t kIdentity>
Value bitwise(const Call& call) {
  std::int64_t bits = kIdentity;
  Type widest = Type::kInt;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value operand = call.evaluate(index);
    if (operand.is_nullish()) return Value::null();
    if (!operand.is_integer()) call.reject(kTypeMismatch, "ints or longs", operand);
    widest = wider_type(widest, operand.type());
    bits = Combine()(bits, operand.as_long());
  }
  return narrowed(bits, widest);
}

Value bit_not(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (!call.number(input, 28765).is_integer()) call.reject(kTypeMismatch, "an int or long", input);
  return narrowed(~input.as_long(), input.type());
}

constexpr Operator kOperators[] = {
    {"$add", add},
    {"$subtract", subtract, {2, 2}},
    {"$multiply", multiply},
    {"$divide", divide, {2, 2}},
    {"$mod", modulo, {2, 2}},
    {"$abs", absolute, {1, 1}},
    {"$ceil", to_whole<Rounding::kUp>, {1, 1}},
    {"$floor", to_whole<Rounding::kDown>, {1, 1}},
    {"$round", to_places<Rounding::kNearestEven>, {1, 2}},
    {"$trunc", to_places<Rounding::kTowardZero>, {1, 2}},
    {"$bitAnd", bitwise<std::bit_and<>, -1>},
    {"$bitOr", bitwise<std::bit_or<>, 0>},
    {"$bitXor", bitwise<std::bit_xor<>, 0>},
    {"$bitNot", bit_not, {1, 1}},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kOperators; }

}  // namespace ostraca::query
