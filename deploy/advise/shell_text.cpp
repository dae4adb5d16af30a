#include "deploy/advise/shell_text.h"

#include <fmt/core.h>
#include <unicode/uchar.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <vector>

#include "proto/decimal.h"
#include "proto/hex.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::size_t kColumns = 92;
constexpr std::string_view kStep = "  ";
constexpr UChar32 kReplacement = 0xFFFD;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

void append_escape(std::string& out, UChar32 character) {
  if (U_IS_BMP(character)) {
    out += fmt::format("\\u{:04x}", character);
  } else {
    append_escape(out, U16_LEAD(character));
    append_escape(out, U16_TRAIL(character));
  }
}

std::string field_name(std::string_view name) {
  // Written plainly, this one would set the object's prototype.
  if (name == "__proto__") return fmt::format("[{}]", quote(name));
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '$'; };
  const bool is_bare = !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_word);
  return is_bare ? std::string(name) : quote(name);
}

// An object lists names that are numbers first, and the driver takes _bsontype for its own.
bool needs_map(DocumentView document) {
  const auto is_number = [](const Element& field) {
    return !field.name.empty() && std::ranges::all_of(field.name, is_digit);
  };
  return document.has("_bsontype") ||
         (std::ranges::any_of(document, is_number) && document.count() > 1);
}

std::string double_literal(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return number == std::trunc(number) ? fmt::format("Double({})", number)
                                      : fmt::format("{}", number);
}

std::string scalar_literal(Value value) {
  switch (value.type()) {
    case Type::kString: return quote(value.as_string());
    case Type::kInt: return std::to_string(value.as_int());
    case Type::kLong: return fmt::format("Long(\"{}\")", value.as_long());
    case Type::kDouble: return double_literal(value.as_double());
    case Type::kDecimal:
      return fmt::format("Decimal128(\"{}\")", decimal::to_string(value.as_decimal()));
    case Type::kBool: return value.as_bool() ? "true" : "false";
    case Type::kDate: return fmt::format("new Date({})", value.as_date().millis);
    case Type::kObjectId: return fmt::format("ObjectId(\"{}\")", value.as_object_id().to_string());
    case Type::kTimestamp:
      return fmt::format("Timestamp({{ t: {}, i: {} }})", value.as_timestamp().seconds,
                         value.as_timestamp().increment);
    case Type::kBinary:
      return fmt::format("HexData({}, \"{}\")", value.as_binary().subtype,
                         to_hex(value.as_binary().data));
    case Type::kRegex:
      return fmt::format("BSONRegExp({}, {})", quote(value.as_regex().pattern),
                         quote(value.as_regex().flags));
    case Type::kCode: return fmt::format("Code({})", quote(value.as_string()));
    case Type::kSymbol: return fmt::format("BSONSymbol({})", quote(value.as_string()));
    case Type::kMinKey: return "MinKey()";
    case Type::kMaxKey: return "MaxKey()";
    default: return "null";  // Also for the deprecated types that mongosh cannot write.
  }
}

// On one line if that fits after `used` columns, and otherwise a line for each part.
std::string enclose(std::string_view open, const std::vector<std::string>& parts,
                    std::string_view close, std::size_t used, std::size_t columns) {
  const std::string_view padding = open == "{" && !parts.empty() ? " " : "";
  std::string line;
  std::string lines;
  for (const std::string& part : parts) {
    line += (line.empty() ? "" : ", ") + part;
    lines += indent(part, kStep) + ",\n";
  }
  const bool fits = used + line.size() <= columns && line.find('\n') == std::string::npos;
  if (fits || parts.empty()) return fmt::format("{}{}{}{}{}", open, padding, line, padding, close);
  return fmt::format("{}\n{}{}", open, lines, close);
}

// `margin` is the indentation of the value's first line, and `label` what precedes it there.
std::string render(Value value, std::size_t margin, std::size_t label, std::size_t columns) {
  if (!value.is_document() && !value.is_array()) return scalar_literal(value);
  const bool is_map = value.is_document() && needs_map(value.as_document());
  std::vector<std::string> parts;
  for (const auto& [name, part] : value.as_document()) {
    std::string before;
    if (value.is_document()) before = is_map ? "[" + quote(name) + ", " : field_name(name) + ": ";
    const std::string text = render(part, margin + kStep.size(), before.size(), columns);
    parts.push_back(before + text + (is_map ? "]" : ""));
  }
  if (is_map) return enclose("new Map([", parts, "])", margin + label, columns);
  if (value.is_array()) return enclose("[", parts, "]", margin + label, columns);
  return enclose("{", parts, "}", margin + label, columns);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  const auto size = static_cast<std::int32_t>(text.size());
  for (std::int32_t next = 0; next < size;) {
    const std::int32_t start = next;
    UChar32 character = 0;
    U8_NEXT(text.data(), next, size, character);
    if (character < 0) {
      append_escape(out, kReplacement);
    } else if (character == ' ' || (character != '<' && u_isgraph(character))) {
      out += text.substr(start, next - start);
    } else {
      append_escape(out, character);
    }
  }
  return out;
}

std::string quote(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return '"' + printable(escaped) + '"';
}

std::string literal(Value value) { return render(value, 0, 0, SIZE_MAX); }

std::string database_handle(std::string_view database) {
  return fmt::format("db.getSiblingDB({})", quote(database));
}

std::string collection_handle(std::string_view database, std::string_view collection) {
  return fmt::format("{}.getCollection({})", database_handle(database), quote(collection));
}

std::string call(std::string_view receiver, std::string_view method,
                 std::initializer_list<Value> arguments) {
  std::string text = fmt::format("{}.{}(", receiver, method);
  std::string line;
  for (const Value argument : arguments) {
    if (!argument.is_missing()) line += (line.empty() ? "" : ", ") + literal(argument);
  }
  if (text.size() + line.size() <= kColumns) return text + line + ");";
  if (line.size() <= kColumns) return fmt::format("{}\n{}{});", text, kStep, line);
  std::string_view separator;
  for (const Value argument : arguments) {
    if (argument.is_missing()) continue;
    text += separator;
    separator = ", ";
    const std::size_t line_start = text.rfind('\n') + 1;
    text += render(argument, 0, text.size() - line_start, kColumns);
  }
  return text + ");";
}

std::string usual_index_name(DocumentView key) {
  std::string name;
  for (const auto& [path, kind] : key) {
    name += fmt::format("{}{}_{}", name.empty() ? "" : "_", path,
                        kind.is_number() ? std::to_string(kind.to_long()) : kind.bytes());
  }
  return name;
}

std::string create_index(std::string_view database, std::string_view collection, DocumentView key,
                         DocumentView options) {
  if (!needs_map(key)) {
    return call(collection_handle(database, collection), "createIndex",
                {key, options.empty() ? Value() : Value(options)});
  }
  // mongosh's createIndex() takes a Map for an empty key.
  Builder spec;
  spec.add("key", key).add_all(options);
  if (!options.has("name")) spec.add("name", usual_index_name(key));
  return call(database_handle(database), "runCommand",
              {Document{{"createIndexes", collection}, {"indexes", Array{spec.finish_view()}}}});
}

std::string block(std::span<const std::string> statements) {
  std::string text = "{\n";
  for (const std::string& statement : statements) text += indent(statement, kStep) + '\n';
  return text + '}';
}

std::string indent(std::string_view lines, std::string_view margin) {
  std::string out(margin);
  for (const char c : lines) {
    out += c;
    if (c == '\n') out += margin;
  }
  return out;
}

}  // namespace ostraca::deploy::advise
