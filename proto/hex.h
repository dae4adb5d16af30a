#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ostraca {

// Two lower-case digits for each byte.
inline std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  hex.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    hex += kDigits[byte >> 4];
    hex += kDigits[byte & 0xF];
  }
  return hex;
}

// Empty unless the text is pairs of digits, of either case.
inline std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string bytes(text.size() / 2, '\0');
  const char* at = text.data();
  for (char& byte : bytes) {
    std::uint8_t number = 0;
    if (std::from_chars(at, at + 2, number, 16).ptr != at + 2) return std::nullopt;
    byte = static_cast<char>(number);
    at += 2;
  }
  return bytes;
}

}  // namespace ostraca
