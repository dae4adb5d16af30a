#include "proto/value.h"

#include <cmath>
#include <limits>

#include "proto/decimal.h"
#include "proto/invariant.h"

namespace ostraca {
namespace {

constexpr double kTwoToThe63 = 0x1p63;

void write_bytes(char* to, std::string_view bytes) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
}

}  // namespace

std::string_view type_name(Type type) {
  switch (type) {
    case Type::kMissing: return "missing";
    case Type::kDouble: return "double";
    case Type::kString: return "string";
    case Type::kDocument: return "object";
    case Type::kArray: return "array";
    case Type::kBinary: return "binData";
    case Type::kUndefined: return "undefined";
    case Type::kObjectId: return "objectId";
    case Type::kBool: return "bool";
    case Type::kDate: return "date";
    case Type::kNull: return "null";
    case Type::kRegex: return "regex";
    case Type::kDbPointer: return "dbPointer";
    case Type::kCode: return "javascript";
    case Type::kSymbol: return "symbol";
    case Type::kCodeWithScope: return "javascriptWithScope";
    case Type::kInt: return "int";
    case Type::kTimestamp: return "timestamp";
    case Type::kLong: return "long";
    case Type::kDecimal: return "decimal";
    case Type::kMaxKey: return "maxKey";
    case Type::kMinKey: return "minKey";
  }
  return "invalid";
}

bool Value::is_nan() const {
  if (type_ == Type::kDouble) return std::isnan(real_);
  return type_ == Type::kDecimal && decimal::is_nan(as_decimal());
}

Regex Value::as_regex() const {
  const std::string_view pattern(data_);
  return {pattern, data_ + pattern.size() + 1};
}

double Value::to_double() const {
  if (type_ == Type::kDouble) return real_;
  if (type_ == Type::kDecimal) return decimal::to_double(as_decimal());
  return static_cast<double>(integer_);
}

Decimal Value::to_decimal() const {
  if (type_ == Type::kDouble) return decimal::from_double(real_);
  if (type_ == Type::kDecimal) return as_decimal();
  return decimal::from_long(integer_);
}

std::int64_t Value::to_long() const {
  if (type_ == Type::kDecimal) return decimal::to_long(as_decimal());
  if (type_ != Type::kDouble) return integer_;
  if (std::isnan(real_)) return 0;
  if (real_ >= kTwoToThe63) return std::numeric_limits<std::int64_t>::max();
  if (real_ < -kTwoToThe63) return std::numeric_limits<std::int64_t>::min();
  return static_cast<std::int64_t>(real_);
}

std::optional<std::int64_t> Value::to_exact_long() const {
  if (is_integer()) return integer_;
  if (type_ == Type::kDecimal) return decimal::to_exact_long(as_decimal());
  if (type_ != Type::kDouble || !(real_ >= -kTwoToThe63 && real_ < kTwoToThe63)) return {};
  const auto whole = static_cast<std::int64_t>(real_);
  if (static_cast<double>(whole) != real_) return {};
  return whole;
}

bool Value::truthy() const {
  switch (type_) {
    case Type::kBool:
    case Type::kInt:
    case Type::kLong: return integer_ != 0;
    case Type::kDouble: return real_ != 0;
    case Type::kDecimal: return !decimal::is_zero(as_decimal());
    default: return !is_nullish();
  }
}

bool Value::identical(Value other) const {
  if (type_ != other.type_) return false;
  switch (type_) {
    case Type::kDouble:
      return std::bit_cast<std::uint64_t>(real_) == std::bit_cast<std::uint64_t>(other.real_);
    case Type::kBool:
    case Type::kInt:
    case Type::kLong:
    case Type::kDate:
    case Type::kTimestamp: return integer_ == other.integer_;
    default: return subtype_ == other.subtype_ && bytes() == other.bytes();
  }
}

Value Value::read_rare(Type type, const char*& at) {
  const auto take = [&at](std::size_t count) {
    at += count;
    return std::string_view(at - count, count);
  };
  switch (type) {
    case Type::kBinary: {
      const auto size = load<std::uint32_t>(take(4).data());
      const auto subtype = static_cast<std::uint8_t>(take(1).front());
      return Binary{take(size), subtype};
    }
    case Type::kCode:
    case Type::kSymbol: {
      const auto size = load<std::uint32_t>(take(4).data());
      return {type, take(size).substr(0, size - 1)};
    }
    case Type::kRegex: {
      const std::size_t pattern_size = std::strlen(at) + 1;
      return {type, take(pattern_size + std::strlen(at + pattern_size) + 1)};
    }
    case Type::kDbPointer: return {type, take(4 + load<std::uint32_t>(at) + sizeof(ObjectId))};
    case Type::kCodeWithScope: return {type, take(load<std::uint32_t>(at))};
    case Type::kDecimal: return {type, take(sizeof(Decimal))};
    case Type::kMissing:
    case Type::kNull:
    case Type::kUndefined:
    case Type::kMinKey:
    case Type::kMaxKey: return Value(type);
    default: invariant_failed("BSON is validated before it is read", __FILE__, __LINE__);
  }
}

std::size_t Value::encoded_size() const {
  switch (type_) {
    case Type::kBool: return 1;
    case Type::kInt: return 4;
    case Type::kDouble:
    case Type::kLong:
    case Type::kDate:
    case Type::kTimestamp: return 8;
    case Type::kString:
    case Type::kCode:
    case Type::kSymbol:
    case Type::kBinary: return std::size_t{size_} + 5;
    default: return size_;
  }
}

void Value::write(char* to) const {
  switch (type_) {
    case Type::kBool: return store(to, as_bool());
    case Type::kInt: return store(to, as_int());
    case Type::kDouble: return store(to, real_);
    case Type::kLong:
    case Type::kDate:
    case Type::kTimestamp: return store(to, integer_);
    case Type::kString:
    case Type::kCode:
    case Type::kSymbol:
      store(to, size_ + 1);
      store(to + 4 + size_, '\0');
      return write_bytes(to + 4, bytes());
    case Type::kBinary:
      store(to, size_);
      store(to + 4, subtype_);
      return write_bytes(to + 5, bytes());
    default: return write_bytes(to, bytes());
  }
}

}  // namespace ostraca
