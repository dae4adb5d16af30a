// The conversions from and to binary data.
#include <algorithm>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/validate.h"
#include "server/query/expression/conversion.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::query {
namespace {

constexpr std::uint8_t kLengthPrefixedSubtype = 2;
constexpr unsigned kBitsPerByte = 8;

// A vector's first byte. Its second counts the unused bits at the end.
enum class VectorKind : char { kBytes = 0x03, kBits = 0x10, kFloats = 0x27 };
constexpr std::size_t kVectorHeaderBytes = 2;

template <class Number>
Number read_number(std::string_view bytes, std::endian order) {
  auto copy = load<std::array<char, sizeof(Number)>>(bytes.data());
  if (order != std::endian::native) std::ranges::reverse(copy);
  return std::bit_cast<Number>(copy);
}

template <class Number>
std::string number_bytes(Number number, std::endian order) {
  std::string bytes(sizeof number, '\0');
  store(bytes.data(), number);
  if (order != std::endian::native) std::ranges::reverse(bytes);
  return bytes;
}

std::optional<std::string> decode(std::string_view text, BinaryFormat format) {
  switch (format) {
    case BinaryFormat::kBase64: return from_base64(text);
    case BinaryFormat::kBase64Url: return from_base64_url(text);
    case BinaryFormat::kHex: return from_hex(text);
    case BinaryFormat::kUtf8: return std::string(text);
    case BinaryFormat::kUuid: return from_uuid_text(text);
    case BinaryFormat::kAuto: break;
  }
  return std::nullopt;
}

std::string encode(Value binary, BinaryFormat format) {
  const std::string_view bytes = binary.bytes();
  switch (format) {
    case BinaryFormat::kAuto:
      return binary.is_uuid() ? binary.as_uuid().to_string() : to_base64(bytes);
    case BinaryFormat::kBase64: return to_base64(bytes);
    case BinaryFormat::kBase64Url: return to_base64_url(bytes);
    case BinaryFormat::kHex: return to_upper_hex(bytes);
    case BinaryFormat::kUtf8:
      if (is_valid_utf8(bytes)) return std::string(bytes);
      break;
    case BinaryFormat::kUuid:
      if (binary.is_uuid()) return binary.as_uuid().to_string();
  }
  fail(ErrorCode::kConversionFailure, "The binary data cannot be written in that format");
}

std::string text_bytes(std::string_view text, const Conversion& conversion) {
  if (!conversion.format) fail(ErrorCode{4341115}, "A string needs a format to become binary data");
  if ((conversion.format == BinaryFormat::kUuid) != (conversion.subtype == Binary::kUuidSubtype)) {
    fail(ErrorCode::kConversionFailure, "The format 'uuid' and the subtype 4 need each other");
  }
  std::optional<std::string> bytes = decode(text, *conversion.format);
  if (!bytes) fail(ErrorCode::kConversionFailure, "The string is not in that format");
  return std::move(*bytes);
}

// The smallest kind that holds the element. Only a double may lose precision.
VectorKind kind_for(Value element) {
  if (element.type() == Type::kBool) return VectorKind::kBits;
  if (element.type() != Type::kInt && element.type() != Type::kDouble) {
    fail(ErrorCode::kConversionFailure, "A vector holds only booleans, ints and doubles");
  }
  const std::optional<std::int64_t> whole = element.to_exact_long();
  if (element.type() == Type::kInt && (whole == 0 || whole == 1)) return VectorKind::kBits;
  if (whole && *whole == static_cast<std::int8_t>(*whole)) return VectorKind::kBytes;
  if (element.type() == Type::kDouble) return VectorKind::kFloats;
  fail(ErrorCode::kConversionFailure, "The ints of a vector must be from -128 to 127");
}

VectorKind kind_for_all(DocumentView elements) {
  VectorKind kind = VectorKind::kBits;
  for (const Element& element : elements) {
    const VectorKind needed = kind_for(element.value);
    if (kind == VectorKind::kBits || needed == VectorKind::kFloats) kind = needed;
  }
  return kind;
}

std::string vector_bytes(DocumentView elements, std::endian order) {
  const VectorKind kind = kind_for_all(elements);
  std::string bytes{static_cast<char>(kind), '\0'};
  unsigned unused_bits = 0;
  for (const auto& [index, value] : elements) {
    if (kind == VectorKind::kBits) {
      if (unused_bits == 0) bytes += '\0';
      unused_bits = (unused_bits - 1) % kBitsPerByte;
      if (value.truthy()) bytes.back() = static_cast<char>(bytes.back() | 1 << unused_bits);
    } else if (!value.is_number()) {
      fail(ErrorCode{kind == VectorKind::kBytes ? 16003 : 16005},
           "A vector cannot mix booleans with numbers other than 0 and 1");
    } else if (kind == VectorKind::kBytes) {
      bytes += static_cast<char>(value.to_long());
    } else {
      bytes += number_bytes(static_cast<float>(value.to_double()), order);
    }
  }
  bytes[1] = static_cast<char>(unused_bits);
  return bytes;
}

std::string scalar_bytes(Value input, const Conversion& conversion) {
  switch (input.type()) {
    case Type::kInt: return number_bytes(input.as_int(), conversion.byte_order);
    case Type::kLong: return number_bytes(input.as_long(), conversion.byte_order);
    case Type::kDouble: return number_bytes(input.as_double(), conversion.byte_order);
    case Type::kString: return text_bytes(input.as_string(), conversion);
    default: cannot_convert(input, Type::kBinary);
  }
}

}  // namespace

Value keep_binary(Binary binary, Frame& frame) {
  const std::size_t size = binary.data.size();
  const bool has_length = size >= sizeof(std::uint32_t) &&
                          load<std::uint32_t>(binary.data.data()) == size - sizeof(std::uint32_t);
  if ((binary.subtype == kLengthPrefixedSubtype && !has_length) ||
      (binary.subtype == Binary::kUuidSubtype && size != sizeof(Uuid))) {
    fail(ErrorCode::kConversionFailure, "The bytes are not valid for subtype {}", binary.subtype);
  }
  return frame.keep(binary);
}

std::string binary_text(Value binary, BinaryFormat format) {
  require_convertible_size(binary.bytes().size());
  std::string text = encode(binary, format);
  require_convertible_size(text.size());
  return text;
}

Value binary_to_number(Value binary, const Conversion& conversion) {
  const std::string_view bytes = binary.bytes();
  const std::endian order = conversion.byte_order;
  if (conversion.target == Type::kDouble) {
    if (bytes.size() == sizeof(float)) return double{read_number<float>(bytes, order)};
    if (bytes.size() == sizeof(double)) return read_number<double>(bytes, order);
    does_not_fit(Type::kDouble);
  }
  switch (bytes.size()) {
    case sizeof(std::int8_t): return std::int32_t{read_number<std::int8_t>(bytes, order)};
    case sizeof(std::int16_t): return std::int32_t{read_number<std::int16_t>(bytes, order)};
    case sizeof(std::int32_t): return read_number<std::int32_t>(bytes, order);
    case sizeof(std::int64_t):
      if (conversion.target == Type::kLong) return read_number<std::int64_t>(bytes, order);
  }
  does_not_fit(conversion.target);
}

Value to_binary(Value input, const Conversion& conversion, Frame& frame) {
  if (input.is_array()) {
    return frame.keep(
        Binary{vector_bytes(input.as_document(), conversion.byte_order), kVectorSubtype});
  }
  if (input.type() != Type::kBinary) {
    return keep_binary({scalar_bytes(input, conversion), conversion.subtype}, frame);
  }
  if (input.as_binary().subtype == conversion.subtype) return input;
  fail(ErrorCode::kConversionFailure, "Binary data cannot change its subtype");
}

Value vector_to_array(Value vector, std::endian byte_order, Frame& frame) {
  if (vector.bytes().empty()) return Value::array({});
  if (vector.bytes().size() < kVectorHeaderBytes)
    fail(ErrorCode{10506601}, "A vector is too short");
  const auto kind = static_cast<VectorKind>(vector.bytes()[0]);
  const auto unused_bits = static_cast<std::uint8_t>(vector.bytes()[1]);
  const std::string_view data = vector.bytes().substr(kVectorHeaderBytes);
  if (kind != VectorKind::kBits && kind != VectorKind::kBytes && kind != VectorKind::kFloats) {
    fail(ErrorCode{10506600}, "A vector is of an unknown kind");
  }
  if (unused_bits >= (kind == VectorKind::kBits ? kBitsPerByte : 1)) {
    fail(ErrorCode{10506606}, "A vector has too much padding");
  }
  Builder elements;
  if (kind == VectorKind::kBits) {
    for (std::size_t bit = 0; bit + unused_bits < data.size() * kBitsPerByte; ++bit) {
      elements.push((data[bit / kBitsPerByte] & 0x80 >> bit % kBitsPerByte) != 0);
    }
  } else if (kind == VectorKind::kBytes) {
    for (const char byte : data) elements.push(std::int32_t{static_cast<std::int8_t>(byte)});
  } else {
    if (data.size() % sizeof(float) != 0) fail(ErrorCode{10506602}, "A vector ends within a float");
    for (std::size_t at = 0; at < data.size(); at += sizeof(float)) {
      elements.push(double{read_number<float>(data.substr(at), byte_order)});
    }
  }
  return frame.keep_array(elements);
}

}  // namespace ostraca::query
