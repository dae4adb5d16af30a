// Powers, logarithms and trigonometry.
#include <cmath>
#include <limits>
#include <numbers>

#include "proto/decimal.h"
#include "server/query/arithmetic.h"
#include "server/query/decimal_math.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Domain {
  double low;
  double high;
  bool has_low;  // Whether the ends belong to it.
  bool has_high;
  int code = 0;
  bool keeps_decimal_nan = true;  // Or else it becomes a double.

  bool contains(Value number) const {
    const int from_low = compare(number, low);
    const int from_high = compare(number, high);
    return (from_low > 0 || (from_low == 0 && has_low)) &&
           (from_high < 0 || (from_high == 0 && has_high));
  }
};

constexpr Domain kAnything{-kInfinity, kInfinity, true, true};
constexpr Domain kFinite{-kInfinity, kInfinity, false, false, 50989};
constexpr Domain kMinusOneToOne{-1, 1, true, true, 50989};
constexpr Domain kFromOne{1, kInfinity, true, true, 50989};
constexpr Domain kSqrtDomain{0, kInfinity, true, true, 28714};
constexpr Domain kLnDomain{0, kInfinity, false, true, 28766, false};
constexpr Domain kLog10Domain{0, kInfinity, false, true, 28761, false};

template <double (*kOnDouble)(double), Decimal (*kOnDecimal)(Decimal), const Domain& kDomain>
Value unary(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (!call.number(input, 28765).is_nan() && !kDomain.contains(input)) {
    call.reject(kDomain.code, "a number in its domain", input);
  }
  if (input.type() == Type::kDecimal && (kDomain.keeps_decimal_nan || !input.is_nan())) {
    return call.frame.keep(kOnDecimal(input.as_decimal()));
  }
  return kOnDouble(input.to_double());
}

double to_radians(double degrees) { return degrees * (std::numbers::pi / 180); }
double to_degrees(double radians) { return radians * (180 / std::numbers::pi); }

Decimal decimal_to_radians(Decimal degrees) {
  static const Decimal factor = *decimal::parse("0.01745329251994329576923690768488613");
  return decimal::multiply(degrees, factor);
}

Decimal decimal_to_degrees(Decimal radians) {
  static const Decimal factor = *decimal::parse("57.29577951308232087679815481410517");
  return decimal::multiply(radians, factor);
}

bool either_is_decimal(Value left, Value right) {
  return wider_type(left.type(), right.type()) == Type::kDecimal;
}

Value arc_tangent(const Call& call) {
  const Value y = call.evaluate(0);
  if (y.is_nullish()) return Value::null();
  call.number(y, 51044);
  const Value x = call.evaluate(1);
  if (x.is_nullish()) return Value::null();
  if (!either_is_decimal(y, call.number(x, 51045))) return std::atan2(y.to_double(), x.to_double());
  return call.frame.keep(decimal_math::atan2(y.to_decimal(), x.to_decimal()));
}

Value logarithm(const Call& call) {
  const Value input = call.evaluate(0);
  const Value base = call.evaluate(1);
  if (input.is_nullish() || base.is_nullish()) return Value::null();
  call.number(input, 28756);
  call.number(base, 28757);
  if (!input.is_nan() && compare(input, 0) <= 0) call.reject(28758, "a positive number", input);
  if (!base.is_nan() && (compare(base, 0) <= 0 || equal(base, 1))) {
    call.reject(28759, "a positive base other than 1", base);
  }
  if (!either_is_decimal(input, base) || input.is_nan() || base.is_nan()) {
    return std::log(input.to_double()) / std::log(base.to_double());
  }
  return call.frame.keep(
      decimal::divide(decimal_math::log(input.to_decimal()), decimal_math::log(base.to_decimal())));
}

// Empty if the power is a fraction, or too large for a long.
std::optional<std::int64_t> whole_power(std::int64_t base, std::int64_t exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (base == -1) return exponent % 2 == 0 ? 1 : -1;
  if (exponent < 0) return std::nullopt;
  if (base == 0) return 0;
  std::int64_t result = 1;
  for (; exponent > 0; --exponent) {
    if (__builtin_mul_overflow(result, base, &result)) return std::nullopt;
  }
  return result;
}

Value power(const Call& call) {
  const Value base = call.evaluate(0);
  const Value exponent = call.evaluate(1);
  if (base.is_nullish() || exponent.is_nullish()) return Value::null();
  call.number(base, 28762);
  call.number(exponent, 28763);
  if (!base.truthy() && exponent.to_double() < 0) {
    fail(ErrorCode{28764}, "$pow cannot take a base of 0 and a negative exponent");
  }
  const Type type = wider_type(base.type(), exponent.type());
  if (type == Type::kDecimal) {
    const Decimal result = decimal_math::pow(base.to_decimal(), exponent.to_decimal());
    return call.frame.keep(decimal_math::with_all_digits(result));
  }
  if (type != Type::kDouble) {
    if (const auto whole = whole_power(base.as_long(), exponent.as_long())) {
      return type == Type::kInt ? Value::narrowest(*whole) : Value(*whole);
    }
  }
  return std::pow(base.to_double(), exponent.to_double());
}

Value sigmoid(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (call.number(input, static_cast<int>(ErrorCode::kTypeMismatch)).type() != Type::kDecimal) {
    return 1 / (1 + std::exp(-input.to_double()));
  }
  const Decimal one = decimal::from_long(1);
  const Decimal negated = decimal::multiply(input.as_decimal(), decimal::from_long(-1));
  return call.frame.keep(decimal::divide(one, decimal::add(one, decimal_math::exp(negated))));
}

constexpr Operator kOperators[] = {
    {"$sqrt", unary<::sqrt, decimal_math::sqrt, kSqrtDomain>, {1, 1}},
    {"$exp", unary<::exp, decimal_math::exp, kAnything>, {1, 1}},
    {"$ln", unary<::log, decimal_math::log, kLnDomain>, {1, 1}},
    {"$log10", unary<::log10, decimal_math::log10, kLog10Domain>, {1, 1}},
    {"$sin", unary<::sin, decimal_math::sin, kFinite>, {1, 1}},
    {"$cos", unary<::cos, decimal_math::cos, kFinite>, {1, 1}},
    {"$tan", unary<::tan, decimal_math::tan, kFinite>, {1, 1}},
    {"$asin", unary<::asin, decimal_math::asin, kMinusOneToOne>, {1, 1}},
    {"$acos", unary<::acos, decimal_math::acos, kMinusOneToOne>, {1, 1}},
    {"$atan", unary<::atan, decimal_math::atan, kAnything>, {1, 1}},
    {"$sinh", unary<::sinh, decimal_math::sinh, kAnything>, {1, 1}},
    {"$cosh", unary<::cosh, decimal_math::cosh, kAnything>, {1, 1}},
    {"$tanh", unary<::tanh, decimal_math::tanh, kAnything>, {1, 1}},
    {"$asinh", unary<::asinh, decimal_math::asinh, kAnything>, {1, 1}},
    {"$acosh", unary<::acosh, decimal_math::acosh, kFromOne>, {1, 1}},
    {"$atanh", unary<::atanh, decimal_math::atanh, kMinusOneToOne>, {1, 1}},
    {"$degreesToRadians", unary<to_radians, decimal_to_radians, kAnything>, {1, 1}},
    {"$radiansToDegrees", unary<to_degrees, decimal_to_degrees, kAnything>, {1, 1}},
    {"$atan2", arc_tangent, {2, 2}},
    {"$log", logarithm, {2, 2}},
    {"$pow", power, {2, 2}},
    {.name = "$sigmoid", .evaluate = sigmoid, .parse = parse_whole_argument, .unstable = true},
};

}  // namespace

std::span<const Operator> math_operators() { return kOperators; }

}  // namespace ostraca::query
