#include "server/query/arithmetic.h"

#include <cmath>

#include "proto/decimal.h"
#include "proto/fields.h"
#include "server/query/decimal_math.h"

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

// Knuth's two-sum: adds to `sum`, and what that rounds away to `lost`.
void add_compensated(double& sum, double& lost, double term) {
  const double rounded = sum + term;
  if (std::isfinite(rounded)) {
    const double taken = rounded - sum;
    lost += (sum - (rounded - taken)) + (term - taken);
  }
  sum = rounded;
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

void Sum::add_wide(Value number) {
  if (number.type() != type_) type_ = wider_type(type_, number.type());
  switch (number.type()) {
    case Type::kDouble: add_double(number.as_double()); break;
    case Type::kDecimal: decimals_ = decimal::add(decimals_, number.as_decimal()); break;
    default: integers_ += number.as_long();
  }
}

void Sum::add_double(double number) { add_compensated(doubles_, compensation_, number); }

double Sum::to_double() const {
  double sum = doubles_;
  double lost = compensation_;
  const auto high = static_cast<double>(integers_);
  add_compensated(sum, lost, high);
  add_compensated(sum, lost, static_cast<double>(integers_ - static_cast<__int128>(high)));
  return sum + lost;
}

Decimal Sum::to_decimal() const {
  constexpr std::int64_t kSplit = 1'000'000'000'000'000'000;
  const Decimal high = decimal::from_long(static_cast<std::int64_t>(integers_ / kSplit));
  const Decimal low = decimal::from_long(static_cast<std::int64_t>(integers_ % kSplit));
  Decimal others = decimal::add(decimal::multiply(high, decimal::from_long(kSplit)), low);
  others = decimal::add(others, decimal_math::from_double_in_full(doubles_));
  others = decimal::add(others, decimal_math::from_double_in_full(compensation_));
  return decimal::add(decimals_, others);
}

Value Sum::total(Arena& arena) const {
  if (type_ == Type::kDecimal) return decimal_value(to_decimal(), arena);
  if (type_ == Type::kDouble || !fits_long(integers_)) return to_double();
  return integer_value(static_cast<std::int64_t>(integers_), type_);
}

Value Sum::mean(std::int64_t count, Arena& arena) const {
  if (type_ != Type::kDecimal) return to_double() / static_cast<double>(count);
  return decimal_value(decimal::divide(to_decimal(), decimal::from_long(count)), arena);
}

void Sum::save(Builder& out) const {
  out.add("type", static_cast<std::int32_t>(type_));
  out.add("low", static_cast<std::int64_t>(integers_));
  out.add("high", static_cast<std::int64_t>(integers_ >> 64));
  out.add("doubles", doubles_).add("lost", compensation_);
  if (type_ == Type::kDecimal) out.add("decimals", decimals_);
}

void Sum::add_saved(DocumentView saved) {
  const Fields fields(saved, "partial sum");
  type_ = wider_type(type_, static_cast<Type>(fields.integer("type")));
  integers_ += static_cast<__int128>(fields.integer("high")) << 64;
  integers_ += static_cast<std::uint64_t>(fields.integer("low"));
  add_double(fields.required("doubles", Type::kDouble).as_double());
  compensation_ += fields.required("lost", Type::kDouble).as_double();
  const Value decimals = fields.optional("decimals", Type::kDecimal);
  if (!decimals.is_missing()) add_wide(decimals);
}

}  // namespace ostraca::query
