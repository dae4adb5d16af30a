#include <algorithm>
#include <string>

#include "proto/decimal.h"
#include "server/query/expression/date_text.h"
#include "server/query/expression/operator.h"
#include "server/query/expression/text_search.h"
#include "server/query/expression/utf8.h"
#include "server/query/key_table.h"

namespace ostraca::query {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kNowhere = std::string_view::npos;

Value count_value(std::size_t count) { return static_cast<std::int32_t>(count); }

// The older string operators take numbers, dates and null as text.
std::string_view coerce_to_text(const Call& call, Value value) {
  std::string text;
  switch (value.type()) {
    case Type::kString:
    case Type::kSymbol:
    case Type::kCode: return value.as_string();
    case Type::kMissing:
    case Type::kNull:
    case Type::kUndefined: return {};
    case Type::kInt:
    case Type::kLong: text = std::to_string(value.as_long()); break;
    case Type::kDouble: text = fmt::format("{:g}", value.as_double()); break;
    case Type::kDecimal: text = decimal::to_string(value.as_decimal()); break;
    case Type::kDate: text = format_date(value.as_date(), kIsoFormat, Zone()); break;
    case Type::kTimestamp: text = format_timestamp(value.as_timestamp()); break;
    default: call.reject(16007, "a value that converts to a string", value);
  }
  return call.frame.keep(text).as_string();
}

Value concatenate_strings(const Call& call) {
  std::vector<std::string_view> parts;
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value part = call.evaluate(index);
    if (part.is_nullish()) return Value::null();
    bytes += parts.emplace_back(call.string(part, 16702)).size();
  }
  if (bytes == 0) return "";
  call.frame.require_room(bytes);
  char* const joined = call.frame.arena().allocate(bytes);
  char* end = joined;
  for (const std::string_view part : parts) end = std::copy(part.begin(), part.end(), end);
  return std::string_view(joined, bytes);
}

// Only ASCII letters change.
template <char kFrom, char kTo>
std::string recased(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= kFrom && c <= kFrom + ('z' - 'a')) c = static_cast<char>(c - kFrom + kTo);
  }
  return result;
}

template <char kFrom, char kTo>
Value change_case(const Call& call) {
  return call.frame.keep(recased<kFrom, kTo>(coerce_to_text(call, call.evaluate(0))));
}

Value compare_without_case(const Call& call) {
  const std::string left = recased<'a', 'A'>(coerce_to_text(call, call.evaluate(0)));
  const std::string right = recased<'a', 'A'>(coerce_to_text(call, call.evaluate(1)));
  return static_cast<int>(left > right) - static_cast<int>(left < right);
}

Value byte_length(const Call& call) {
  return count_value(call.string(call.evaluate(0), 34473).size());
}

Value character_length(const Call& call) {
  return count_value(utf8::length(call.string(call.evaluate(0), 34471)));
}

Value binary_size(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (!input.is_string() && input.type() != Type::kBinary) {
    call.reject(51276, "a string or binary data", input);
  }
  return count_value(input.bytes().size());
}

std::int64_t byte_count(const Call& call, Value number, int code) {
  return call.coerce_to_long(call.number(number, code));
}

Value byte_substring(const Call& call) {
  const std::string_view text = coerce_to_text(call, call.evaluate(0));
  const Value given_start = call.evaluate(1);
  const std::int64_t signed_start = byte_count(call, given_start, 16034);
  const std::int64_t signed_count = byte_count(call, call.evaluate(2), 16035);
  if (signed_start < 0) call.reject(50752, "a start that is not negative", given_start);
  const auto start = static_cast<std::size_t>(signed_start);
  if (start >= text.size()) return "";
  // A negative count becomes a huge one, and so takes the rest.
  const std::string_view part = text.substr(start, static_cast<std::size_t>(signed_count));
  if (!utf8::starts_character(text, start)) {
    fail(ErrorCode{28656}, "{} would start in the middle of a character", call.name);
  }
  if (!utf8::starts_character(text, start + part.size())) {
    fail(ErrorCode{28657}, "{} would end in the middle of a character", call.name);
  }
  return part;
}

Value character_substring(const Call& call) {
  const std::string_view text = coerce_to_text(call, call.evaluate(0));
  const std::int32_t start = call.int32(call.number(call.evaluate(1), 34450), 34451);
  const std::int32_t count = call.int32(call.number(call.evaluate(2), 34452), 34453);
  if (count < 0) call.reject(34454, "a length that is not negative", count);
  if (start < 0) call.reject(34455, "a start that is not negative", start);
  return utf8::prefix(text.substr(utf8::prefix(text, start).size()), count);
}

Value byte_index(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const std::string_view text = call.string(input, 40091);
  const std::string_view wanted = call.string(call.evaluate(1), 40092);
  const auto [start, stop] = read_search_range(call, 40096, 40097);
  const std::size_t found = find_text(text.substr(0, stop), wanted, start);
  return found == kNowhere ? Value(-1) : count_value(found);
}

Value character_index(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const std::string_view text = call.string(input, 40093);
  const std::string_view wanted = call.string(call.evaluate(1), 40094);
  const auto [start, stop] = read_search_range(call, 40096, 40097);
  if (text.empty() && wanted.empty() && start == 0) return 0;
  // Unlike with $indexOfBytes, only the start of the match must lie in the range.
  const std::size_t found = find_text(text, wanted, utf8::prefix(text, start).size());
  if (found >= utf8::prefix(text, stop).size()) return -1;
  return count_value(utf8::length(text.substr(0, found)));
}

constexpr std::string_view kWhitespace =
    "\0 \t\n\v\f\r\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A"sv;

class CharacterSet {
 public:
  explicit CharacterSet(std::string_view characters) : characters_(characters) {
    if (characters.size() <= kMostScannedBytes) return;
    while (!characters.empty()) {
      const std::string_view character = utf8::prefix(characters, 1);
      table_.insert(character);
      characters.remove_prefix(character.size());
    }
  }

  bool has(std::string_view character) const {
    if (table_.size() != 0) return table_.find(character).has_value();
    return characters_.find(character) != kNowhere;
  }

 private:
  static constexpr std::size_t kMostScannedBytes = 64;

  std::string_view characters_;
  KeyTable table_;
};

constexpr Signature kTrim{50696, 50694, {{{"input", 50695}, {"chars"}}}};

template <bool kLeft, bool kRight>
Value trim(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  std::string_view text = call.string(input, 50699);
  const Value given = call.evaluate_or(1, kWhitespace);
  if (given.is_nullish()) return Value::null();
  const CharacterSet unwanted(call.string(given, 50700));
  while (kLeft && !text.empty() && unwanted.has(utf8::prefix(text, 1))) {
    text.remove_prefix(utf8::prefix(text, 1).size());
  }
  while (kRight && !text.empty() && unwanted.has(utf8::last_character(text))) {
    text.remove_suffix(utf8::last_character(text).size());
  }
  return text;
}

constexpr Operator kOperators[] = {
    {"$binarySize", binary_size, {1, 1}},          {"$concat", concatenate_strings},
    {"$indexOfBytes", byte_index, {2, 4}},         {"$indexOfCP", character_index, {2, 4}},
    {"$ltrim", trim<true, false>, {}, &kTrim},     {"$rtrim", trim<false, true>, {}, &kTrim},
    {"$strLenBytes", byte_length, {1, 1}},         {"$strLenCP", character_length, {1, 1}},
    {"$strcasecmp", compare_without_case, {2, 2}}, {"$substr", byte_substring, {3, 3}},
    {"$substrBytes", byte_substring, {3, 3}},      {"$substrCP", character_substring, {3, 3}},
    {"$toLower", change_case<'A', 'a'>, {1, 1}},   {"$toUpper", change_case<'a', 'A'>, {1, 1}},
    {"$trim", trim<true, true>, {}, &kTrim},
};

}  // namespace

std::span<const Operator> string_operators() { return kOperators; }

}  // namespace ostraca::query
