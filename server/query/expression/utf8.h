#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Characters of text that is known to be valid UTF-8.
namespace ostraca::query::utf8 {

inline bool starts_character(std::string_view text, std::size_t offset) {
  return offset >= text.size() || (text[offset] & 0xC0) != 0x80;
}

inline std::size_t length(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t offset = 0; offset < text.size(); ++offset) {
    if (starts_character(text, offset)) ++count;
  }
  return count;
}

// The first `count` characters, or all that there are.
inline std::string_view prefix(std::string_view text, std::size_t count) {
  std::size_t offset = 0;
  for (; count > 0 && offset < text.size(); --count) {
    ++offset;
    while (!starts_character(text, offset)) ++offset;
  }
  return text.substr(0, offset);
}

inline std::string_view last_character(std::string_view text) {
  std::size_t offset = text.size() - 1;
  while (offset > 0 && !starts_character(text, offset)) --offset;
  return text.substr(offset);
}

inline void append(std::string& text, char32_t code_point) {
  constexpr char32_t kLeastOfSize[] = {0x80, 0x800, 0x10000};
  constexpr unsigned kLeadBits[] = {0x00, 0xC0, 0xE0, 0xF0};
  int following = 0;
  for (const char32_t least : kLeastOfSize) following += code_point >= least ? 1 : 0;
  text += static_cast<char>(kLeadBits[following] | code_point >> 6 * following);
  while (following-- > 0) text += static_cast<char>(0x80 | (code_point >> 6 * following & 0x3F));
}

}  // namespace ostraca::query::utf8
