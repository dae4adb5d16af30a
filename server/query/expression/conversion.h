#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "server/query/expression/frame.h"

// Converting values between types. What $convert's onError may replace is thrown as
// Error(ConversionFailure).
namespace ostraca::query {

// How binary data is written as text.
enum class BinaryFormat : std::uint8_t { kAuto, kBase64, kBase64Url, kHex, kUtf8, kUuid };

struct Conversion {
  Type target;
  std::uint8_t subtype = 0;
  std::optional<BinaryFormat> format;
  std::endian byte_order = std::endian::little;
  std::optional<int> base;  // Of whole numbers in text.
};

Value convert_value(Value input, const Conversion& conversion, Frame& frame);

// What $toString gives for anything but an object, an array or null.
std::string scalar_text(Value value);

[[noreturn]] void cannot_convert(Value input, Type target);
[[noreturn]] void does_not_fit(Type target);
void require_convertible_size(std::size_t text_bytes);

// The conversions from and to binary data.
std::string binary_text(Value binary, BinaryFormat format);
Value binary_to_number(Value binary, const Conversion& conversion);
Value to_binary(Value input, const Conversion& conversion, Frame& frame);
// Refuses bytes that drivers could not read as that subtype.
Value keep_binary(Binary binary, Frame& frame);

// A vector is binary data that packs an array of bits, bytes or floats.
inline constexpr std::uint8_t kVectorSubtype = 9;
Value vector_to_array(Value vector, std::endian byte_order, Frame& frame);

}  // namespace ostraca::query
