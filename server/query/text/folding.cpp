#include "server/query/text/folding.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <vector>

namespace ostraca::query::text {
namespace {

constexpr UChar32 kAsciiEnd = 0x80;
constexpr UChar32 kDottedCapitalI = 0x130;

constexpr UProperty kDelimiterProperties[] = {UCHAR_WHITE_SPACE,    UCHAR_PATTERN_SYNTAX,
                                              UCHAR_DASH,           UCHAR_HYPHEN,
                                              UCHAR_QUOTATION_MARK, UCHAR_TERMINAL_PUNCTUATION};

char ascii_lower(char byte) { return byte >= 'A' && byte <= 'Z' ? char(byte - 'A' + 'a') : byte; }

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return (byte & kAsciiEnd) == 0; });
}

// Moves past one character. Bytes that are not UTF-8 give U+FFFD.
UChar32 take(std::string_view text, std::size_t& position) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  UChar32 character = 0;
  U8_NEXT_OR_FFFD(bytes, position, text.size(), character);
  return character;
}

void append(std::string& text, UChar32 character) {
  std::array<char, U8_MAX_LENGTH> bytes{};
  std::size_t size = 0;
  U8_APPEND_UNSAFE(bytes.data(), size, character);
  text.append(bytes.data(), size);
}

bool has_delimiter_property(UChar32 character) {
  return std::ranges::any_of(kDelimiterProperties, [character](UProperty property) {
    return u_hasBinaryProperty(character, property) != 0;
  });
}

bool is_delimiter(UChar32 character, bool in_english) {
  static const auto ascii = [] {
    std::array<bool, kAsciiEnd> table{true};
    for (UChar32 code = 1; code < kAsciiEnd; ++code) table[code] = has_delimiter_property(code);
    return table;
  }();
  if (character == '\'') return !in_english;
  return character < kAsciiEnd ? ascii[character] : has_delimiter_property(character);
}

void assign_lower_case(std::string_view text, const Language& language, std::string& out) {
  const bool is_turkish = language.code == "tr";
  if (!is_turkish && is_ascii(text)) {
    out.assign(text);
    std::ranges::transform(out, out.begin(), ascii_lower);
    return;
  }
  out.clear();
  const std::uint32_t rules = is_turkish ? U_FOLD_CASE_EXCLUDE_SPECIAL_I : U_FOLD_CASE_DEFAULT;
  for (std::size_t position = 0; position < text.size();) {
    const UChar32 character = take(text, position);
    append(out, character == kDottedCapitalI ? 'i' : u_foldCase(character, rules));
  }
}

bool is_diacritic(UChar32 character) {
  return character >= kAsciiEnd && u_hasBinaryProperty(character, UCHAR_DIACRITIC) != 0;
}

// The letter under the accents.
UChar32 base_of(UChar32 character) {
  UErrorCode status = U_ZERO_ERROR;
  std::array<UChar, 8> parts{};
  const int size = unorm2_getDecomposition(unorm2_getNFDInstance(&status), character, parts.data(),
                                           parts.size(), &status);
  if (U_FAILURE(status) || size < 2 || U16_IS_SURROGATE(parts[0])) return character;
  return std::all_of(parts.begin() + 1, parts.begin() + size, is_diacritic) ? parts[0] : character;
}

void remove_diacritics(std::string& text) {
  if (is_ascii(text)) return;
  std::string plain;
  for (std::size_t position = 0; position < text.size();) {
    const UChar32 character = take(text, position);
    if (!is_diacritic(character)) append(plain, base_of(character));
  }
  text = std::move(plain);
}

// Empty at the end.
std::string_view take_word(std::string_view text, std::size_t& position, bool in_english) {
  std::size_t start = position;
  while (position < text.size()) {
    const std::size_t before = position;
    if (!is_delimiter(take(text, position), in_english)) continue;
    if (before > start) return text.substr(start, before - start);
    start = position;
  }
  return text.substr(start);
}

// Empty for a stop word.
void make_term(std::string_view word, const Language& language, Sensitivity sensitivity,
               std::string& term) {
  assign_lower_case(word, language, term);
  if (language.is_stop_word(term)) return term.clear();
  if (sensitivity.to_case) term = word;
  // The stemmers' rules are written with accents.
  language.stem(term);
  if (!sensitivity.to_diacritics) remove_diacritics(term);
}

// The same, with each thread's recent words remembered: a few thousand make up most of any text.
void recall_term(std::string_view word, const Language& language, Sensitivity sensitivity,
                 std::string& term) {
  constexpr std::size_t kRecentWords = 4096;
  constexpr std::size_t kMaxRecentBytes = 32;
  struct Recent {
    const Language* language = nullptr;
    std::string word;
    std::string term;
  };
  if (sensitivity.to_case || sensitivity.to_diacritics || word.size() > kMaxRecentBytes) {
    return make_term(word, language, sensitivity, term);
  }
  thread_local std::vector<Recent> recents(kRecentWords);
  Recent& recent = recents[std::hash<std::string_view>()(word) % kRecentWords];
  if (recent.language == &language && recent.word == word) {
    term = recent.term;
    return;
  }
  make_term(word, language, sensitivity, term);
  recent = {&language, std::string(word), term};
}

}  // namespace

bool is_ascii_caseless_equal(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, ascii_lower, ascii_lower);
}

std::string fold(std::string_view text, const Language& language, Sensitivity sensitivity) {
  std::string folded(sensitivity.to_case ? text : "");
  if (!sensitivity.to_case) assign_lower_case(text, language, folded);
  if (!sensitivity.to_diacritics) remove_diacritics(folded);
  return folded;
}

void for_each_term(std::string_view text, const Language& language, Sensitivity sensitivity,
                   FunctionRef<void(std::string_view)> visit) {
  const bool in_english = language.code == "en";
  std::string term;
  std::size_t position = 0;
  for (std::string_view word; !(word = take_word(text, position, in_english)).empty();) {
    recall_term(word, language, sensitivity, term);
    if (!term.empty()) visit(term);
  }
}

}  // namespace ostraca::query::text
