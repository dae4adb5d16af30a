#include "server/query/expression/json_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "proto/decimal.h"
#include "proto/error.h"
#include "proto/limits.h"
#include "server/query/expression/conversion.h"
#include "server/query/expression/field_map.h"
#include "server/query/expression/utf8.h"

namespace ostraca::query {
namespace {

// The characters that have a short escape, and the letter of each.
constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = "\"\\bfnrt";
constexpr char kDelete = 0x7F;

bool is_control(char c) { return static_cast<unsigned char>(c) < ' '; }

void append_quoted(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (c != '"' && c != '\\' && c != kDelete && !is_control(c)) {
      out += c;
    } else if (const std::size_t place = kEscaped.find(c); place != std::string_view::npos) {
      out.append({'\\', kEscapeLetters[place]});
    } else {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
      require_convertible_size(out.size());
    }
  }
  out += '"';
}

bool is_bare(Value value) {
  if (value.type() == Type::kDouble) return std::isfinite(value.as_double());
  if (value.type() == Type::kDecimal) {
    return !value.is_nan() && !decimal::is_infinite(value.as_decimal());
  }
  return value.is_integer() || value.type() == Type::kBool;
}

void append_value(std::string& out, Value value, Frame& frame);

void append_composite(std::string& out, Value composite, Frame& frame) {
  out += composite.is_array() ? '[' : '{';
  std::string_view separator;
  for (const auto& [name, value] : composite.as_document()) {
    out += std::exchange(separator, ",");
    if (composite.is_document()) {
      append_quoted(out, name);
      out += ':';
    }
    append_value(out, value, frame);
  }
  out += composite.is_array() ? ']' : '}';
}

void append_value(std::string& out, Value value, Frame& frame) {
  frame.tick();
  if (value.is_document() || value.is_array()) {
    append_composite(out, value, frame);
  } else if (value.is_nullish()) {
    out += "null";
  } else if (is_bare(value)) {
    out += scalar_text(value);
  } else {
    append_quoted(out, scalar_text(value));
  }
  require_convertible_size(out.size());
}

class JsonReader {
 public:
  JsonReader(std::string_view text, Frame& frame) : text_(text), rest_(text), frame_(frame) {}

  OwnedValue read_all() {
    OwnedValue value = read_value(0);
    skip_space();
    require(rest_.empty());
    return value;
  }

 private:
  void require(bool condition) const {
    if (condition) return;
    fail(ErrorCode::kConversionFailure, "The string is not valid JSON, at byte {}",
         text_.size() - rest_.size());
  }
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_space() { take(rest_.find_first_not_of(" \t\n\r")); }
  bool skip_token(std::string_view token) {
    skip_space();
    return skip(token);
  }
  void read_digits() { require(!take(rest_.find_first_not_of("0123456789")).empty()); }

  OwnedValue read_value(int depth) {
    frame_.tick();
    if (skip_token("{")) return read_object(depth + 1);
    if (skip("[")) return read_array(depth + 1);
    if (skip("\"")) return OwnedValue(read_string());
    if (skip("true")) return OwnedValue(true);
    if (skip("false")) return OwnedValue(false);
    if (skip("null")) return OwnedValue(Value::null());
    return OwnedValue(read_number());
  }

  OwnedValue read_array(int depth) {
    require(depth <= kMaxNesting);
    Builder elements;
    while (!skip_token("]")) {
      require(elements.empty() || skip(","));
      elements.push(read_value(depth));
    }
    return OwnedValue(Value::array(elements.finish_view()));
  }

  OwnedValue read_object(int depth) {
    require(depth <= kMaxNesting);
    FieldMap<OwnedValue> fields;
    for (std::size_t count = 0; !skip_token("}"); ++count) {
      require((count == 0 || skip(",")) && skip_token("\""));
      const std::string name = read_string();
      require(name.find('\0') == std::string::npos && skip_token(":"));
      fields.set(name, read_value(depth));
      frame_.require_room(count * KeyTable::kBytesPerKey);
    }
    Builder object;
    fields.write(object);
    return OwnedValue(object.finish_view());
  }

  Value read_number() {
    const char* const start = rest_.data();
    skip("-");
    if (!skip("0")) read_digits();
    const char* const whole_end = rest_.data();
    if (skip(".")) read_digits();
    if (skip("e") || skip("E")) {
      if (!skip("+")) skip("-");
      read_digits();
    }
    std::int64_t whole = 0;
    if (whole_end == rest_.data() && std::from_chars(start, whole_end, whole).ec == std::errc()) {
      return Value::narrowest(whole);
    }
    const double number = std::strtod(std::string(start, rest_.data()).c_str(), nullptr);
    require(std::isfinite(number));
    return number;
  }

  std::string read_string() {
    std::string text;
    while (!skip("\"")) {
      const std::string_view plain = take(rest_.find_first_of("\"\\"));
      require(!rest_.empty() && std::ranges::none_of(plain, is_control));
      text += plain;
      if (skip("\\")) read_escape(text);
    }
    return text;
  }

  void read_escape(std::string& text) {
    if (skip("u")) return utf8::append(text, read_code_point());
    if (skip("/")) return text.push_back('/');
    require(!rest_.empty());
    const std::size_t place = kEscapeLetters.find(take(1));
    require(place != std::string_view::npos);
    text += kEscaped[place];
  }

  // Beyond the first plane, it is written as two surrogates.
  char32_t read_code_point() {
    constexpr char32_t kHigh = 0xD800;
    constexpr char32_t kLow = 0xDC00;
    constexpr char32_t kSpan = 0x400;
    const char32_t first = read_code_unit();
    if (first < kHigh || first >= kLow + kSpan) return first;
    require(first < kLow && skip("\\u"));
    const char32_t second = read_code_unit();
    require(second >= kLow && second < kLow + kSpan);
    return 0x10000 + (first - kHigh) * kSpan + (second - kLow);
  }

  char32_t read_code_unit() {
    const std::string_view digits = take(4);
    std::uint16_t unit = 0;
    require(std::from_chars(digits.begin(), digits.end(), unit, 16).ptr - digits.begin() == 4);
    return unit;
  }

  std::string_view text_;
  std::string_view rest_;
  Frame& frame_;
};

}  // namespace

std::string write_json(Value value, Frame& frame) {
  std::string text;
  append_value(text, value, frame);
  return text;
}

Value read_json(std::string_view text, Frame& frame) {
  return frame.keep(JsonReader(text, frame).read_all());
}

}  // namespace ostraca::query
