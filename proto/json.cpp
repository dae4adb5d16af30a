#include "proto/json.h"

#include <bson/bson.h>

#include <memory>

#include "proto/code_with_scope.h"
#include "proto/decimal.h"
#include "proto/error.h"
#include "proto/hex.h"

namespace ostraca {
namespace {

// Each level adds text, so the first of these bounds the recursion too.
constexpr std::size_t kMaxDescriptionBytes = 2000;
constexpr std::size_t kMaxDescribedTextBytes = 500;
constexpr std::size_t kMaxDescribedBinaryBytes = 64;

void append_text(std::string& out, std::string_view text) {
  if (text.size() <= kMaxDescribedTextBytes) {
    out += text;
    return;
  }
  std::size_t size = kMaxDescribedTextBytes;
  while (size > 0 && (text[size] & 0xC0) == 0x80) --size;  // Never inside a character.
  out += text.substr(0, size);
  out += "...";
}

std::string describe_double(double number) {
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

std::string describe_binary(Value value) {
  if (value.is_uuid()) return fmt::format("UUID(\"{}\")", value.as_uuid().to_string());
  const auto [data, subtype] = value.as_binary();
  return fmt::format("BinData({}, {}{})", subtype, to_hex(data.substr(0, kMaxDescribedBinaryBytes)),
                     data.size() > kMaxDescribedBinaryBytes ? "..." : "");
}

// For the types whose description has a bounded length.
std::string describe_scalar(Value value) {
  switch (value.type()) {
    case Type::kDouble: return describe_double(value.as_double());
    case Type::kInt:
    case Type::kLong: return std::to_string(value.as_long());
    case Type::kDecimal: return decimal::to_string(value.as_decimal());
    case Type::kBool: return value.as_bool() ? "true" : "false";
    case Type::kBinary: return describe_binary(value);
    case Type::kObjectId: return fmt::format("ObjectId('{}')", value.as_object_id().to_string());
    case Type::kDate: return fmt::format("new Date({})", value.as_date().millis);
    case Type::kTimestamp:
      return fmt::format("Timestamp({}, {})", value.as_timestamp().seconds,
                         value.as_timestamp().increment);
    case Type::kMinKey: return "MinKey";
    case Type::kMaxKey: return "MaxKey";
    default: return std::string(type_name(value.type()));
  }
}

void append_description(std::string& out, Value value);

void append_elements(std::string& out, Value composite) {
  const bool named = composite.is_document();
  out += named ? '{' : '[';
  std::string_view separator = " ";
  for (const auto& [name, value] : composite.as_document()) {
    out += separator;
    separator = ", ";
    if (out.size() > kMaxDescriptionBytes) {
      out += "...";
      break;
    }
    if (named) {
      append_text(out, name);
      out += ": ";
    }
    append_description(out, value);
  }
  if (!composite.as_document().empty()) out += ' ';
  out += named ? '}' : ']';
}

void append_description(std::string& out, Value value) {
  switch (value.type()) {
    case Type::kDocument:
    case Type::kArray: return append_elements(out, value);
    case Type::kString:
    case Type::kSymbol:
      out += '"';
      append_text(out, value.as_string());
      out += '"';
      return;
    case Type::kRegex:
      out += '/';
      append_text(out, value.as_regex().pattern);
      out += '/';
      return append_text(out, value.as_regex().flags);
    case Type::kCode: return append_text(out, value.as_string());
    case Type::kCodeWithScope: {
      const CodeWithScope parts(value);
      out += "CodeWScope(";
      append_text(out, parts.code);
      out += ", ";
      append_elements(out, parts.scope);
      out += ')';
      return;
    }
    default: out += describe_scalar(value);
  }
}

}  // namespace

Document parse_json(std::string_view json) {
  if (json.empty()) fail(ErrorCode::kFailedToParse, "invalid JSON: the text is empty");
  bson_error_t error{};
  const std::unique_ptr<bson_t, void (*)(bson_t*)> parsed(
      bson_new_from_json(reinterpret_cast<const std::uint8_t*>(json.data()),
                         static_cast<ssize_t>(json.size()), &error),
      bson_destroy);
  if (!parsed) fail(ErrorCode::kFailedToParse, "invalid JSON: {}", std::string_view(error.message));
  return Document(DocumentView(reinterpret_cast<const char*>(bson_get_data(parsed.get()))));
}

std::string to_json(DocumentView document) {
  bson_t borrowed;
  const bool framed = bson_init_static(
      &borrowed, reinterpret_cast<const std::uint8_t*>(document.data()), document.byte_size());
  const std::unique_ptr<char, void (*)(void*)> json(
      framed ? bson_as_relaxed_extended_json(&borrowed, nullptr) : nullptr, bson_free);
  if (!json) fail(ErrorCode::kInvalidBSON, "the document cannot be shown as JSON");
  return json.get();
}

std::string describe(Value value) {
  std::string out;
  append_description(out, value);
  return out;
}

}  // namespace ostraca
