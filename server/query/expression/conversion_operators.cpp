// Operators that test and convert types.
#include <charconv>
#include <cmath>
#include <string>

#include "proto/decimal.h"
#include "proto/key.h"
#include "server/query/decimal_math.h"
#include "server/query/expression/date_arguments.h"
#include "server/query/expression/date_text.h"

namespace ostraca::query {
namespace {

[[noreturn]] void cannot_convert(Value input, Type target) {
  // MongoDB converts these by rules of their own, which onError must not hide.
  const bool is_composite = input.is_document() || input.is_array();
  const bool to_composite = target == Type::kDocument || target == Type::kArray;
  const bool is_binary = input.type() == Type::kBinary;
  const bool to_scalar = target == Type::kInt || target == Type::kLong || target == Type::kDouble;
  if ((is_composite && target == Type::kString) || (input.is_string() && to_composite) ||
      (is_binary && (to_scalar || target == Type::kString || target == Type::kArray)) ||
      (target == Type::kBinary && (input.is_number() || input.is_string() || input.is_array()))) {
    unsupported(fmt::format("Converting {} to {}", type_name(input.type()), type_name(target)));
  }
  fail(ErrorCode::kConversionFailure, "Cannot convert {} to {}", type_name(input.type()),
       type_name(target));
}

[[noreturn]] void does_not_fit(Type target) {
  fail(ErrorCode::kConversionFailure, "The value is not a valid {}", type_name(target));
}

template <class Number>
Number parse_number(std::string_view text, Type target) {
  if (text.starts_with('+') && !text.substr(1).starts_with('-')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) does_not_fit(target);
  return number;
}

std::int64_t truncated(Value number, Type target) {
  if (number.is_integer()) return number.as_long();
  const std::optional<std::int64_t> whole =
      number.type() == Type::kDouble
          ? Value(std::trunc(number.as_double())).to_exact_long()
          : decimal::to_exact_long(decimal_math::quantize(number.as_decimal(), 0,
                                                          decimal_math::Rounding::kTowardZero));
  if (!whole) does_not_fit(target);
  return *whole;
}

// Booleans and dates count as numbers; other values come back as they are.
Value numeric(Value input) {
  if (input.type() == Type::kBool) return input.as_bool() ? 1 : 0;
  return input.type() == Type::kDate ? input.as_date().millis : input;
}

Value to_long(Value input, Frame&) {
  if (input.is_string()) return parse_number<std::int64_t>(input.as_string(), Type::kLong);
  if (!numeric(input).is_number()) cannot_convert(input, Type::kLong);
  return truncated(numeric(input), Type::kLong);
}

Value to_int(Value input, Frame&) {
  if (input.is_string()) return parse_number<std::int32_t>(input.as_string(), Type::kInt);
  if (!numeric(input).is_number() || input.type() == Type::kDate) cannot_convert(input, Type::kInt);
  const Value narrow = Value::narrowest(truncated(numeric(input), Type::kInt));
  if (narrow.type() != Type::kInt) does_not_fit(Type::kInt);
  return narrow;
}

Value to_double(Value input, Frame&) {
  if (input.is_string()) return parse_number<double>(input.as_string(), Type::kDouble);
  if (!numeric(input).is_number()) cannot_convert(input, Type::kDouble);
  const double result = numeric(input).to_double();
  const bool out_of_range = std::isinf(result) || result == 0;
  if (out_of_range && !equal(result, numeric(input))) does_not_fit(Type::kDouble);
  return result;
}

Value to_decimal(Value input, Frame& frame) {
  if (input.is_string()) {
    const std::optional<Decimal> parsed = decimal::parse(input.as_string());
    if (!parsed) does_not_fit(Type::kDecimal);
    return frame.keep(*parsed);
  }
  if (!numeric(input).is_number()) cannot_convert(input, Type::kDecimal);
  return frame.keep(numeric(input).to_decimal());
}

Value to_bool(Value input, Frame&) { return input.truthy(); }

Value to_date(Value input, Frame&) {
  if (const std::optional<Date> date = time_of(input)) return *date;
  if (input.is_string()) return parse_date(input.as_string(), std::nullopt, Zone());
  if (!input.is_number() || input.type() == Type::kInt) cannot_convert(input, Type::kDate);
  return Date{truncated(input, Type::kDate)};
}

Value to_object_id(Value input, Frame& frame) {
  if (input.type() == Type::kObjectId) return input;
  if (!input.is_string()) cannot_convert(input, Type::kObjectId);
  const std::optional<ObjectId> id = ObjectId::parse(input.as_string());
  if (!id) does_not_fit(Type::kObjectId);
  return frame.keep(*id);
}

std::string double_text(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return fmt::format("{}", number);
}

Value to_string(Value input, Frame& frame) {
  if (input.is_uuid()) return frame.keep(input.as_uuid().to_string());
  switch (input.type()) {
    case Type::kString: return input;
    case Type::kBool: return input.as_bool() ? "true" : "false";
    case Type::kInt:
    case Type::kLong: return frame.keep(std::to_string(input.as_long()));
    case Type::kDouble: return frame.keep(double_text(input.as_double()));
    case Type::kDecimal: return frame.keep(decimal::to_string(input.as_decimal()));
    case Type::kObjectId: return frame.keep(input.as_object_id().to_string());
    case Type::kDate: return frame.keep(format_date(input.as_date(), kIsoFormat, Zone()));
    default: cannot_convert(input, Type::kString);
  }
}

Value convert_value(Value input, Type target, Frame& frame) {
  switch (target) {
    case Type::kBool: return to_bool(input, frame);
    case Type::kInt: return to_int(input, frame);
    case Type::kLong: return to_long(input, frame);
    case Type::kDouble: return to_double(input, frame);
    case Type::kDecimal: return to_decimal(input, frame);
    case Type::kDate: return to_date(input, frame);
    case Type::kObjectId: return to_object_id(input, frame);
    case Type::kString: return to_string(input, frame);
    default: cannot_convert(input, target);
  }
}

template <Type kTarget>
Value convert_to(const Call& call) {
  const Value input = call.evaluate(0);
  return input.is_nullish() ? Value::null() : convert_value(input, kTarget, call.frame);
}

Type target_type(const Call& call, Value to) {
  constexpr int kFailedToParse = static_cast<int>(ErrorCode::kFailedToParse);
  const auto is_named = [&](Type type) {
    if (to.is_string()) return type_name(type) == to.as_string();
    return call.int32(to, kFailedToParse) == static_cast<std::int8_t>(type);
  };
  for (int code = 0; code <= static_cast<int>(Type::kDecimal); ++code) {
    if (is_named(static_cast<Type>(code))) return static_cast<Type>(code);
  }
  if (is_named(Type::kMinKey)) return Type::kMinKey;
  if (is_named(Type::kMaxKey)) return Type::kMaxKey;
  call.reject(to.is_string() ? static_cast<int>(ErrorCode::kBadValue) : kFailedToParse, "a type",
              to);
}

enum Argument : std::uint8_t { kInput, kTo, kOnError, kOnNull, kFormat, kByteOrder, kBase };

constexpr Signature kConvert{
    9,
    9,
    {{{"input", 9}, {"to", 9}, {"onError"}, {"onNull"}, {"format"}, {"byteOrder"}, {"base"}}}};

Value convert(const Call& call) {
  Value to = call.evaluate(kTo);
  if (to.is_document()) to = to.as_document()["type"];
  const Type target = to.is_nullish() ? Type::kMissing : target_type(call, to);
  const Value input = call.evaluate(kInput);
  if (input.is_nullish()) return call.evaluate_or(kOnNull, Value::null());
  if (to.is_nullish()) return Value::null();
  try {
    return convert_value(input, target, call.frame);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kConversionFailure || !call.has(kOnError)) throw;
  }
  return call.evaluate(kOnError);
}

NodePtr parse_convert(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_named_arguments(self, spec, parser);
  for (const Argument option : {kFormat, kByteOrder, kBase}) {
    if (arguments[option] == nullptr) continue;
    unsupported(fmt::format("The option '{}' of $convert", kConvert.parameters[option].name));
  }
  return make_call(self, std::move(arguments), parser);
}

NodePtr parse_shorthand(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_listed_arguments(self, spec, parser);
  if (arguments.size() != 1) fail(ErrorCode{50723}, "{} takes exactly one argument", self.name);
  return make_call(self, std::move(arguments), parser);
}

template <Type kTarget>
constexpr Operator shorthand(std::string_view name) {
  return {.name = name, .evaluate = convert_to<kTarget>, .parse = parse_shorthand};
}

Value type_of(const Call& call) { return type_name(call.evaluate(0).type()); }
Value is_number(const Call& call) { return call.evaluate(0).is_number(); }

Value hashed_key(const Call& call) {
  const Value input = call.evaluate(0);
  return hash_for_index(input.is_missing() ? Value::null() : input);
}

NodePtr parse_whole_argument(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments;
  arguments.push_back(parser.parse(spec));
  return make_call(self, std::move(arguments), parser);
}

constexpr Operator kOperators[] = {
    {"$convert", convert, {}, &kConvert, parse_convert},
    {"$isNumber", is_number, {1, 1}},
    shorthand<Type::kBool>("$toBool"),
    shorthand<Type::kDate>("$toDate"),
    shorthand<Type::kDecimal>("$toDecimal"),
    shorthand<Type::kDouble>("$toDouble"),
    {.name = "$toHashedIndexKey", .evaluate = hashed_key, .parse = parse_whole_argument},
    shorthand<Type::kInt>("$toInt"),
    shorthand<Type::kLong>("$toLong"),
    shorthand<Type::kObjectId>("$toObjectId"),
    shorthand<Type::kString>("$toString"),
    {"$type", type_of, {1, 1}},
};

}  // namespace

std::span<const Operator> conversion_operators() { return kOperators; }

}  // namespace ostraca::query
