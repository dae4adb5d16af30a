#include "server/query/expression/conversion.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "proto/code_with_scope.h"
#include "proto/decimal.h"
#include "proto/json.h"
#include "proto/limits.h"
#include "server/query/decimal_math.h"
#include "server/query/expression/date_arguments.h"
#include "server/query/expression/date_text.h"
#include "server/query/expression/db_pointer.h"
#include "server/query/expression/json_text.h"

namespace ostraca::query {
namespace {

template <class Number>
Number parse_number(std::string_view text, Type target, auto radix) {
  if (text.starts_with('+') && !text.substr(1).starts_with('-')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, radix);
  if (error != std::errc() || end != text.data() + text.size()) does_not_fit(target);
  return number;
}

// MongoDB takes hexadecimal only after a sign.
double parse_double(std::string_view text) {
  constexpr std::size_t kPrefixBytes = 3;
  const bool is_signed = text.starts_with('+') || text.starts_with('-');
  if (is_signed && text.size() > kPrefixBytes && text[1] == '0' && std::tolower(text[2]) == 'x') {
    const std::string digits = text.front() + std::string(text.substr(kPrefixBytes));
    const auto number = parse_number<double>(digits, Type::kDouble, std::chars_format::hex);
    if (std::isfinite(number)) return number;
  }
  return parse_number<double>(text, Type::kDouble, std::chars_format::general);
}

Value text_to_number(std::string_view text, const Conversion& conversion, Frame& frame) {
  const Type target = conversion.target;
  if (conversion.base || target == Type::kInt || target == Type::kLong) {
    return parse_number<std::int64_t>(text, target, conversion.base.value_or(10));
  }
  if (target == Type::kDouble) return parse_double(text);
  const std::optional<Decimal> parsed = decimal_math::parse_truncating(text);
  if (!parsed) does_not_fit(target);
  return frame.keep(*parsed);
}

// Any number that stands for the input.
Value numeric(Value input, const Conversion& conversion, Frame& frame) {
  const Type target = conversion.target;
  if (input.is_number()) return input;
  if (input.is_string()) return text_to_number(input.as_string(), conversion, frame);
  if (input.type() == Type::kBool) return input.as_bool() ? 1 : 0;
  if (input.type() == Type::kDate && target != Type::kInt) return input.as_date().millis;
  if (input.type() != Type::kBinary || target == Type::kDecimal) cannot_convert(input, target);
  return binary_to_number(input, conversion);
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

Value to_int(Value number) {
  const Value narrow = Value::narrowest(truncated(number, Type::kInt));
  if (narrow.type() != Type::kInt) does_not_fit(Type::kInt);
  return narrow;
}

Value to_double(Value number) {
  const double result = number.to_double();
  const bool out_of_range = std::isinf(result) || result == 0;
  if (out_of_range && !equal(result, number)) does_not_fit(Type::kDouble);
  return result;
}

Value to_date(Value input) {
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

std::string text_in_base(Value number, int base) {
  const std::optional<std::int64_t> whole = number.to_exact_long();
  if (!whole || (!number.is_integer() && Value::narrowest(*whole).type() != Type::kInt)) {
    fail(ErrorCode::kConversionFailure, "Only an integer can be written in another base");
  }
  std::string text(std::numeric_limits<std::uint64_t>::digits + 1, '\0');
  text.resize(std::to_chars(text.data(), text.data() + text.size(), *whole, base).ptr -
              text.data());
  for (char& digit : text) digit = static_cast<char>(std::toupper(digit));
  return text;
}

std::string to_text(Value input, const Conversion& conversion, Frame& frame) {
  if (input.is_document() || input.is_array()) return write_json(input, frame);
  if (input.is_number() && conversion.base) return text_in_base(input, *conversion.base);
  if (input.type() != Type::kBinary) return scalar_text(input);
  if (!conversion.format) fail(ErrorCode{4341115}, "Binary data needs a format to become a string");
  return binary_text(input, *conversion.format);
}

Value to_composite(Value input, const Conversion& conversion, Frame& frame) {
  if (input.type() == Type::kBinary && input.as_binary().subtype == kVectorSubtype &&
      conversion.target == Type::kArray) {
    return vector_to_array(input, conversion.byte_order, frame);
  }
  if (!input.is_string()) cannot_convert(input, conversion.target);
  const Value parsed = read_json(input.as_string(), frame);
  if (parsed.type() != conversion.target) does_not_fit(conversion.target);
  return parsed;
}

}  // namespace

void cannot_convert(Value input, Type target) {
  fail(ErrorCode::kConversionFailure, "Cannot convert {} to {}", type_name(input.type()),
       type_name(target));
}

void does_not_fit(Type target) {
  fail(ErrorCode::kConversionFailure, "The value is not a valid {}", type_name(target));
}

void require_convertible_size(std::size_t text_bytes) {
  if (text_bytes < kMaxDocumentBytes) return;
  fail(ErrorCode::kConversionFailure, "The string would be as large as the largest document");
}

std::string scalar_text(Value value) {
  switch (value.type()) {
    case Type::kString:
    case Type::kSymbol:
    case Type::kCode: return std::string(value.as_string());
    case Type::kDouble: return double_text(value.as_double());
    case Type::kObjectId: return value.as_object_id().to_string();
    case Type::kDate: return format_date(value.as_date(), kIsoFormat, Zone());
    case Type::kBinary: return binary_text(value, BinaryFormat::kAuto);
    case Type::kRegex:
      return fmt::format("/{}/{}", value.as_regex().pattern, value.as_regex().flags);
    case Type::kCodeWithScope: {
      const CodeWithScope parts(value);
      return fmt::format("CodeWScope(\"{}\", {})", parts.code, describe(parts.scope));
    }
    case Type::kDbPointer: {
      const DbPointer parts(value);
      return fmt::format("DBRef(\"{}\", {})", parts.collection, parts.id.to_string());
    }
    default: return describe(value);
  }
}

Value convert_value(Value input, const Conversion& conversion, Frame& frame) {
  switch (conversion.target) {
    case Type::kBool: return input.truthy();
    case Type::kInt: return to_int(numeric(input, conversion, frame));
    case Type::kLong: return truncated(numeric(input, conversion, frame), Type::kLong);
    case Type::kDouble: return to_double(numeric(input, conversion, frame));
    case Type::kDecimal: return frame.keep(numeric(input, conversion, frame).to_decimal());
    case Type::kDate: return to_date(input);
    case Type::kObjectId: return to_object_id(input, frame);
    case Type::kString:
      return input.is_string() ? input : frame.keep(to_text(input, conversion, frame));
    case Type::kBinary: return to_binary(input, conversion, frame);
    case Type::kDocument:
    case Type::kArray: return to_composite(input, conversion, frame);
    default: cannot_convert(input, conversion.target);
  }
}

}  // namespace ostraca::query
