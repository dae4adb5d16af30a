#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/bytes.h"
#include "proto/scalars.h"

namespace ostraca {

class DocumentView;

// BSON's type bytes, and kMissing for a field that is not there.
enum class Type : std::uint8_t {
  kMissing = 0,
  kDouble = 1,
  kString = 2,
  kDocument = 3,
  kArray = 4,
  kBinary = 5,
  kUndefined = 6,
  kObjectId = 7,
  kBool = 8,
  kDate = 9,
  kNull = 10,
  kRegex = 11,
  kDbPointer = 12,
  kCode = 13,
  kSymbol = 14,
  kCodeWithScope = 15,
  kInt = 16,
  kTimestamp = 17,
  kLong = 18,
  kDecimal = 19,
  kMaxKey = 0x7F,
  kMinKey = 0xFF,
};

// MongoDB's alias: "double", "object", "binData", "missing"...
std::string_view type_name(Type type);

// Any BSON value, in two registers. Numbers, dates, timestamps and booleans are held inline. The
// other types only refer to their bytes, as a string_view does; OwnedValue and Arena keep a copy.
class Value {
 public:
  constexpr Value() = default;  // Missing.
  constexpr Value(bool value) : type_(Type::kBool), integer_(value ? 1 : 0) {}
  constexpr Value(std::int32_t value) : type_(Type::kInt), integer_(value) {}
  constexpr Value(std::int64_t value) : type_(Type::kLong), integer_(value) {}
  constexpr Value(double value) : type_(Type::kDouble), real_(value) {}
  constexpr Value(Date value) : type_(Type::kDate), integer_(value.millis) {}
  constexpr Value(ClusterTime value)
      : type_(Type::kTimestamp), integer_(static_cast<std::int64_t>(value.bits())) {}
  constexpr Value(std::string_view text) : Value(Type::kString, text) {}
  constexpr Value(const char* text) : Value(std::string_view(text)) {}
  Value(const std::string& text) : Value(std::string_view(text)) {}
  Value(Binary value) : Value(Type::kBinary, value.data) { subtype_ = value.subtype; }
  Value(const ObjectId& id) : Value(Type::kObjectId, {id.bytes.data(), id.bytes.size()}) {}
  Value(const Uuid& id) : Value(Binary{{id.bytes.data(), id.bytes.size()}, Binary::kUuidSubtype}) {}
  Value(const Decimal& value)
      : Value(Type::kDecimal, {reinterpret_cast<const char*>(&value), sizeof value}) {}
  Value(const void*) = delete;  // Or a pointer would become a boolean.

  // A value of a type that is not inline, from what bytes() returns for it.
  constexpr Value(Type type, std::string_view bytes)
      : type_(type), size_(static_cast<std::uint32_t>(bytes.size())), data_(bytes.data()) {}

  static constexpr Value null() { return Value(Type::kNull); }
  static constexpr Value undefined() { return Value(Type::kUndefined); }
  static constexpr Value min_key() { return Value(Type::kMinKey); }
  static constexpr Value max_key() { return Value(Type::kMaxKey); }
  static Value array(DocumentView elements);
  // An int if the number fits in one, or else a long.
  static constexpr Value narrowest(std::int64_t number) {
    const auto narrow = static_cast<std::int32_t>(number);
    return narrow == number ? Value(narrow) : Value(number);
  }

  Type type() const { return type_; }
  bool is_missing() const { return type_ == Type::kMissing; }
  bool is_null() const { return type_ == Type::kNull; }
  bool is_nullish() const { return is_missing() || is_null() || type_ == Type::kUndefined; }
  bool is_string() const { return type_ == Type::kString; }
  bool is_document() const { return type_ == Type::kDocument; }
  bool is_array() const { return type_ == Type::kArray; }
  bool is_integer() const { return type_ == Type::kInt || type_ == Type::kLong; }
  bool is_number() const {
    return is_integer() || type_ == Type::kDouble || type_ == Type::kDecimal;
  }
  bool is_uuid() const {
    return type_ == Type::kBinary && subtype_ == Binary::kUuidSubtype && size_ == sizeof(Uuid);
  }
  bool is_nan() const;

  // Unchecked: the caller has looked at the type. proto/fields.h has the checked forms.
  bool as_bool() const { return integer_ != 0; }
  std::int32_t as_int() const { return static_cast<std::int32_t>(integer_); }
  std::int64_t as_long() const { return integer_; }  // An int or a long.
  double as_double() const { return real_; }
  Decimal as_decimal() const { return load<Decimal>(data_); }
  Date as_date() const { return {integer_}; }
  ClusterTime as_timestamp() const {
    return ClusterTime::from_bits(static_cast<std::uint64_t>(integer_));
  }
  std::string_view as_string() const { return {data_, size_}; }  // A string, symbol or code.
  DocumentView as_document() const;                              // A document or an array.
  Binary as_binary() const { return {{data_, size_}, subtype_}; }
  ObjectId as_object_id() const { return load<ObjectId>(data_); }
  Uuid as_uuid() const { return load<Uuid>(data_); }
  Regex as_regex() const;

  // Conversions of any number.
  double to_double() const;
  Decimal to_decimal() const;    // A double is rounded to 15 digits, as MongoDB does.
  std::int64_t to_long() const;  // Truncates and saturates; NaN gives 0.
  // Empty unless this is a number, whole, and in range.
  std::optional<std::int64_t> to_exact_long() const;
  // False for missing, null, undefined, false and zero.
  bool truthy() const;

  // What the value refers to; empty for the inline types. Text and binary data come bare, and
  // the other types as BSON lays them out.
  std::string_view bytes() const {
    return size_ == 0 ? std::string_view() : std::string_view(data_, size_);
  }
  // The same value, referring to a copy of bytes().
  Value relocated(const char* copy) const {
    Value moved = *this;
    if (size_ != 0) moved.data_ = copy;
    return moved;
  }
  // The same type and the same bits: 1 and 1.0 differ, and NaN equals itself.
  bool identical(Value other) const;

  // Decodes the validated value at `at`, and moves `at` past it.
  static Value read(Type type, const char*& at);
  static const char* skip(Type type, const char* at);  // The end of that value.
  std::size_t encoded_size() const;
  void write(char* to) const;  // Writes encoded_size() bytes.

 private:
  constexpr explicit Value(Type type) : type_(type) {}
  constexpr Value(Type type, std::int64_t bits) : type_(type), integer_(bits) {}
  static Value read_rare(Type type, const char*& at);

  Type type_ = Type::kMissing;
  std::uint8_t subtype_ = 0;
  std::uint32_t size_ = 0;
  union {
    std::int64_t integer_ = 0;
    double real_;
    const char* data_;
  };
};

// A value with its own copy of the bytes. Moving it leaves earlier Values valid.
class OwnedValue {
 public:
  OwnedValue() = default;
  explicit OwnedValue(Value value) : bytes_(value.bytes()), value_(value) {}

  Value get() const { return value_.relocated(bytes_.data()); }
  operator Value() const { return get(); }

 private:
  Buffer bytes_;
  Value value_;
};

inline const char* Value::skip(Type type, const char* at) {
  switch (type) {
    case Type::kInt: return at + 4;
    case Type::kDouble:
    case Type::kLong:
    case Type::kDate: return at + 8;
    case Type::kString: return at + 4 + load<std::uint32_t>(at);
    case Type::kDocument:
    case Type::kArray: return at + load<std::uint32_t>(at);
    default: read(type, at); return at;
  }
}

inline Value Value::read(Type type, const char*& at) {
  const auto take = [&at](std::size_t count) {
    at += count;
    return at - count;
  };
  switch (type) {
    case Type::kInt: return load<std::int32_t>(take(4));
    case Type::kDouble: return load<double>(take(8));
    case Type::kLong:
    case Type::kDate:
    case Type::kTimestamp: return {type, load<std::int64_t>(take(8))};
    case Type::kString: {
      const auto size = load<std::uint32_t>(take(4));
      return {type, std::string_view(take(size), size - 1)};
    }
    case Type::kDocument:
    case Type::kArray: {
      const auto size = load<std::uint32_t>(at);
      return {type, std::string_view(take(size), size)};
    }
    case Type::kObjectId: return {type, std::string_view(take(12), 12)};
    case Type::kBool: return *take(1) != 0;
    default: return read_rare(type, at);
  }
}

}  // namespace ostraca
