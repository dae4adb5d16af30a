#include "proto/key.h"

#include <cmath>

#include "proto/code_with_scope.h"
#include "proto/decimal.h"
#include "proto/error.h"

// A field is its type byte, then:
//   number     the greatest double not above it, in 8 bytes; then 00 if that is the number, or else
//              01 and the number's decimal exponent and 34 digits
//   text       its bytes, with 00 written as 00 FF; then 00 01
//   document   for each field its type byte, name, 00 and value; then 00
//   array      the same without names
//   binary     length, subtype, bytes
// Indexes on disk hold these bytes, so a change here is a change of the data format.
namespace ostraca {
namespace {

// The type bytes, one for each rank.
enum class Tag : std::uint8_t {
  kEnd = 0x00,
  kMinKey = 0x10,
  kUndefined = 0x18,
  kNull = 0x20,
  kNumber = 0x30,
  kString = 0x40,
  kDocument = 0x50,
  kArray = 0x58,
  kBinary = 0x60,
  kObjectId = 0x70,
  kBool = 0x80,
  kDate = 0x90,
  kTimestamp = 0x98,
  kRegex = 0xA0,
  kDbPointer = 0xB0,
  kCode = 0xC0,
  kCodeWithScope = 0xC8,
  kMaxKey = 0xE0,
};

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;
constexpr char kExact = '\x00';
constexpr char kInexact = '\x01';
constexpr int kExponentBias = 0x8000;
constexpr std::size_t kDecimalTailBytes = 2 + 16;
constexpr char kEscapedZero = '\xFF';
constexpr char kEndOfText = '\x01';

Tag tag_of(Type type) {
  switch (type) {
    case Type::kMinKey: return Tag::kMinKey;
    case Type::kMissing:
    case Type::kUndefined: return Tag::kUndefined;
    case Type::kNull: return Tag::kNull;
    case Type::kInt:
    case Type::kLong:
    case Type::kDouble:
    case Type::kDecimal: return Tag::kNumber;
    case Type::kString:
    case Type::kSymbol: return Tag::kString;
    case Type::kDocument: return Tag::kDocument;
    case Type::kArray: return Tag::kArray;
    case Type::kBinary: return Tag::kBinary;
    case Type::kObjectId: return Tag::kObjectId;
    case Type::kBool: return Tag::kBool;
    case Type::kDate: return Tag::kDate;
    case Type::kTimestamp: return Tag::kTimestamp;
    case Type::kRegex: return Tag::kRegex;
    case Type::kDbPointer: return Tag::kDbPointer;
    case Type::kCode: return Tag::kCode;
    case Type::kCodeWithScope: return Tag::kCodeWithScope;
    case Type::kMaxKey: break;
  }
  return Tag::kMaxKey;
}

template <class Unsigned>
void append_ordered(std::string& key, Unsigned number) {
  char bytes[sizeof number];
  store(bytes, big_endian(number));
  key.append(bytes, sizeof bytes);
}

std::uint64_t ordered_bits(double number) {
  if (number == 0) return kSignBit;
  if (std::isnan(number)) return 0;
  const auto bits = std::bit_cast<std::uint64_t>(number);
  return number < 0 ? ~bits : bits | kSignBit;
}

void append_floor(std::string& key, double floor, bool exact) {
  append_ordered(key, ordered_bits(floor));
  key += exact ? kExact : kInexact;
}

// Zero is a double, so all the numbers above one floor have the same sign.
void append_digits(std::string& key, decimal::Normalized normal) {
  const std::size_t tail = key.size();
  const int exponent = normal.exponent + kExponentBias;
  key += static_cast<char>(exponent >> 8);
  key += static_cast<char>(exponent);
  append_ordered(key, static_cast<std::uint64_t>(normal.digits >> 64));
  append_ordered(key, static_cast<std::uint64_t>(normal.digits));
  if (normal.negative) invert_key(key, tail);
}

void append_decimal(std::string& key, Decimal number) {
  const decimal::Floor floor = decimal::floor_to_double(number);
  append_floor(key, floor.value, floor.exact);
  if (!floor.exact) append_digits(key, decimal::normalize(number));
}

// Nearly every hashed key is a long that no double holds, so those avoid decimal arithmetic.
void append_long(std::string& key, std::int64_t number) {
  const auto rounded = static_cast<double>(number);
  const bool is_above = rounded >= 0x1p63 || static_cast<std::int64_t>(rounded) > number;
  if (!is_above && static_cast<std::int64_t>(rounded) == number) {
    return append_floor(key, rounded, true);
  }
  append_floor(key, is_above ? std::nextafter(rounded, -HUGE_VAL) : rounded, false);
  // It has 16 to 19 digits, and the form has 34.
  constexpr std::uint64_t kTenToThe15 = 1'000'000'000'000'000;
  constexpr std::uint64_t kTenToThe18 = 1000 * kTenToThe15;
  auto digits = static_cast<std::uint64_t>(std::abs(number));
  int exponent = -15;
  for (; digits < kTenToThe18; digits *= 10) --exponent;
  append_digits(key, {.negative = number < 0,
                      .exponent = exponent,
                      .digits = static_cast<unsigned __int128>(digits) * kTenToThe15});
}

void append_text(std::string& key, std::string_view text) {
  for (std::size_t zero = text.find('\0'); zero != text.npos; zero = text.find('\0')) {
    key += text.substr(0, zero + 1);
    key += kEscapedZero;
    text.remove_prefix(zero + 1);
  }
  key += text;
  key += '\0';
  key += kEndOfText;
}

void append_body(std::string& key, Value value, const Collator* collator);

void append_composite(std::string& key, Value composite, const Collator* collator) {
  for (const auto& [name, value] : composite.as_document()) {
    key += key_type_byte(value.type());
    if (composite.is_document()) key.append(name.data(), name.size() + 1);
    append_body(key, value, collator);
  }
  key += static_cast<char>(Tag::kEnd);
}

void append_body(std::string& key, Value value, const Collator* collator) {
  switch (value.type()) {
    case Type::kInt:
    case Type::kLong: return append_long(key, value.as_long());
    case Type::kDouble: return append_floor(key, value.as_double(), true);
    case Type::kDecimal: return append_decimal(key, value.as_decimal());
    case Type::kString:
    case Type::kSymbol:
      if (collator != nullptr) return append_text(key, collator->sort_key(value.as_string()));
      return append_text(key, value.as_string());
    case Type::kCode: return append_text(key, value.as_string());
    case Type::kDocument:
    case Type::kArray: return append_composite(key, value, collator);
    case Type::kBool: return key.push_back(value.as_bool() ? '\1' : '\0');
    case Type::kDate:
      return append_ordered(key, static_cast<std::uint64_t>(value.as_date().millis) ^ kSignBit);
    case Type::kTimestamp: return append_ordered(key, value.as_timestamp().bits());
    case Type::kCodeWithScope: {
      const CodeWithScope parts(value);
      append_text(key, parts.code);
      return append_composite(key, parts.scope, nullptr);
    }
    case Type::kBinary:
    case Type::kDbPointer:
      append_ordered(key, static_cast<std::uint32_t>(value.bytes().size()));
      if (value.type() == Type::kBinary) key += static_cast<char>(value.as_binary().subtype);
      [[fallthrough]];
    default: key += value.bytes();
  }
}

double decode_floor(std::uint64_t ordered) {
  return std::bit_cast<double>((ordered & kSignBit) != 0 ? ordered ^ kSignBit : ~ordered);
}

// Walks one field of a key, which may come from a disk or a peer.
class FieldScanner {
 public:
  FieldScanner(std::string_view key, Direction direction)
      : key_(key), flip_(direction == Direction::kAscending ? '\x00' : '\xFF') {}

  std::size_t field_size() {
    skip_body(next_tag());
    require(at_ <= key_.size());
    return at_;
  }

 private:
  // Deeper than any value, and shallow enough for a fiber's stack.
  static constexpr int kMaxDepth = 512;

  static void require(bool condition) {
    if (!condition) [[unlikely]] {
      fail(ErrorCode::kUnsupportedFormat, "an index key or a sort key is damaged");
    }
  }

  char next() {
    require(at_ < key_.size());
    return static_cast<char>(key_[at_++] ^ flip_);
  }
  Tag next_tag() { return static_cast<Tag>(next()); }

  void skip_past_zero() {
    at_ = key_.find(flip_, at_);
    require(at_ != std::string_view::npos);
    ++at_;
  }

  void skip_text() {
    do {
      skip_past_zero();
    } while (next() == kEscapedZero);
  }

  void skip_sized() {
    std::size_t size = 0;
    for (int i = 0; i < 4; ++i) size = size << 8 | static_cast<std::uint8_t>(next());
    at_ += size;
  }

  void skip_composite(Tag composite) {
    require(++depth_ <= kMaxDepth);
    for (Tag tag = next_tag(); tag != Tag::kEnd; tag = next_tag()) {
      if (composite == Tag::kDocument) skip_past_zero();
      skip_body(tag);
    }
    --depth_;
  }

  void skip(std::size_t count) { at_ += count; }

  void skip_body(Tag tag) {
    switch (tag) {
      case Tag::kNumber: {
        skip(sizeof(double));
        return skip(next() == kExact ? 0 : kDecimalTailBytes);
      }
      case Tag::kString:
      case Tag::kCode: return skip_text();
      case Tag::kDocument:
      case Tag::kArray: return skip_composite(tag);
      case Tag::kObjectId: return skip(sizeof(ObjectId));
      case Tag::kBool: return skip(1);
      case Tag::kDate:
      case Tag::kTimestamp: return skip(sizeof(std::uint64_t));
      case Tag::kDbPointer: return skip_sized();
      case Tag::kBinary: {
        skip_sized();
        return skip(1);  // The subtype.
      }
      case Tag::kRegex: {
        skip_past_zero();
        return skip_past_zero();
      }
      case Tag::kCodeWithScope: {
        skip_text();
        return skip_composite(Tag::kDocument);
      }
      default: return;
    }
  }

  std::string_view key_;
  char flip_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

void append_key(std::string& key, Value value, Direction direction, const Collator* collator) {
  const std::size_t start = key.size();
  if (value.type() == Type::kInt) {
    // The commonest key, in one append instead of three.
    char bytes[1 + sizeof(double) + 1] = {static_cast<char>(Tag::kNumber)};
    store(bytes + 1, big_endian(ordered_bits(value.as_int())));
    bytes[sizeof bytes - 1] = kExact;
    key.append(bytes, sizeof bytes);
  } else {
    key += key_type_byte(value.type());
    append_body(key, value, collator);
  }
  if (direction == Direction::kDescending) invert_key(key, start);
}

std::string encode_key(Value value, const Collator* collator) {
  std::string key;
  append_key(key, value, Direction::kAscending, collator);
  return key;
}

void invert_key(std::string& key, std::size_t from) {
  const char* end = key.data() + key.size();
  for (char* at = key.data() + from; at < end; ++at) *at = static_cast<char>(~*at);
}

bool is_decodable(Value value) {
  constexpr std::int64_t kLongsInDouble = std::int64_t{1} << 53;
  switch (value.type()) {
    case Type::kLong: return value.as_long() > -kLongsInDouble && value.as_long() < kLongsInDouble;
    case Type::kDouble: return std::isnormal(value.as_double()) || value.identical(0.0);
    case Type::kString: return value.as_string().find('\0') == std::string_view::npos;
    case Type::kInt:
    case Type::kNull:
    case Type::kBool:
    case Type::kDate:
    case Type::kTimestamp:
    case Type::kObjectId:
    case Type::kBinary: return true;
    default: return false;
  }
}

bool decodes_as_int(double number) {
  return number >= INT32_MIN && number <= INT32_MAX && static_cast<std::int32_t>(number) == number;
}

Value decode_key(std::span<char> field, Direction direction) {
  if (direction == Direction::kDescending) {
    for (char& byte : field) byte = static_cast<char>(~byte);
  }
  const std::string_view body(field.data() + 1, field.size() - 1);
  const auto ordered = [body] { return big_endian(load<std::uint64_t>(body.data())); };
  switch (static_cast<Tag>(field[0])) {
    case Tag::kNumber: {
      const double number = decode_floor(ordered());
      return decodes_as_int(number) ? Value(static_cast<std::int32_t>(number)) : Value(number);
    }
    case Tag::kString: return body.substr(0, body.size() - 2);
    case Tag::kBool: return body[0] != 0;
    case Tag::kDate: return Date{static_cast<std::int64_t>(ordered() ^ kSignBit)};
    case Tag::kTimestamp: return ClusterTime::from_bits(ordered());
    case Tag::kObjectId: return {Type::kObjectId, body};
    case Tag::kBinary: return Binary{body.substr(5), static_cast<std::uint8_t>(body[4])};
    default: return Value::null();
  }
}

char key_type_byte(Type type) { return static_cast<char>(tag_of(type)); }

std::size_t key_field_size(std::string_view key, Direction direction) {
  return FieldScanner(key, direction).field_size();
}

}  // namespace ostraca
