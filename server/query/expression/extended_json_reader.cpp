#include <algorithm>
#include <cmath>
#include <string>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/json.h"
#include "server/query/expression/conversion.h"
#include "server/query/expression/extended_json.h"
#include "server/query/expression/text_encoding.h"
#include "server/query/regex.h"

namespace ostraca::query {
namespace {

void require(bool condition, Value found) {
  if (condition) return;
  fail(ErrorCode::kConversionFailure, "Extended JSON cannot have {} there", describe(found));
}

std::string_view text_of(Value value) {
  require(value.is_string(), value);
  return value.as_string();
}

// The values of an object that has these two fields and no other.
std::pair<Value, Value> pair_of(Value object, std::string_view first, std::string_view second) {
  require(object.is_document(), object);
  const DocumentView fields = object.as_document();
  require(fields.count() == 2 && fields.has(first) && fields.has(second), object);
  return {fields[first], fields[second]};
}

// A string as BSON lays it out.
void put_string(Buffer& out, std::string_view text) {
  const Value string(text);
  string.write(out.extend(string.encoded_size()));
}

template <Type kTarget>
Value read_converted(Value text, Frame& frame) {
  return convert_value(text_of(text), {kTarget}, frame);
}

template <Type kType>
Value read_text(Value text, Frame&) {
  return {kType, text_of(text)};
}

template <Type kType>
Value read_marker(Value given, Frame&) {
  require(given.identical(kType == Type::kUndefined ? Value(true) : Value(1)), given);
  return {kType, std::string_view()};
}

Value read_double(Value text, Frame& frame) {
  const Value number = read_converted<Type::kDouble>(text, frame);
  require(std::isfinite(number.as_double()) || scalar_text(number) == text.as_string(), text);
  return number;
}

Value read_date(Value given, Frame& frame) {
  static const CompiledRegex iso(
      R"(^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d{1,3})?)?(Z|[+-]\d\d:?\d\d)\z)", "");
  if (given.is_document()) {
    require(given.as_document().count() == 1, given);
    return Date{read_converted<Type::kLong>(given.as_document()["$numberLong"], frame).as_long()};
  }
  require(iso.matches(text_of(given)), given);
  const Value date = read_converted<Type::kDate>(given, frame);
  require(date.as_date() >= Date{}, given);
  return date;
}

Value read_uuid(Value text, Frame& frame) {
  return to_binary(text_of(text), {Type::kBinary, Binary::kUuidSubtype, BinaryFormat::kUuid},
                   frame);
}

Value read_binary(Value given, Frame& frame) {
  const auto [data, subtype_text] = pair_of(given, "base64", "subType");
  const std::optional<std::string> bytes = from_base64(text_of(data));
  const std::string digits(text_of(subtype_text));
  const std::optional<std::string> subtype = from_hex(digits.size() == 1 ? "0" + digits : digits);
  require(bytes && subtype && subtype->size() == 1, given);
  return keep_binary({*bytes, static_cast<std::uint8_t>(subtype->front())}, frame);
}

Value read_regex(Value given, Frame& frame) {
  const auto [pattern, options] = pair_of(given, "pattern", "options");
  const std::string bytes = fmt::format("{}{}{}{}", text_of(pattern), '\0', text_of(options), '\0');
  if (std::ranges::count(bytes, '\0') != 2) {
    fail(ErrorCode{9527900}, "A regular expression may not hold a null byte");
  }
  return frame.keep({Type::kRegex, bytes});
}

Value read_timestamp(Value given, Frame&) {
  const auto [seconds, increment] = pair_of(given, "t", "i");
  require(seconds.is_integer() && increment.is_integer(), given);
  return ClusterTime{static_cast<std::uint32_t>(seconds.as_long()),
                     static_cast<std::uint32_t>(increment.as_long())};
}

Value read_pointer(Value given, Frame& frame) {
  const auto [collection, id] = pair_of(given, "$ref", "$id");
  Buffer bytes;
  put_string(bytes, text_of(collection));
  bytes.append(read_converted<Type::kObjectId>(id, frame).bytes());
  return frame.keep({Type::kDbPointer, bytes.view()});
}

Value read_code_with_scope(Value object, Frame& frame) {
  const auto [code, given] = pair_of(object, "$code", "$scope");
  const Value scope = from_extended_json(given, frame);
  require(scope.is_document(), given);
  Buffer bytes;
  bytes.extend(sizeof(std::uint32_t));
  put_string(bytes, text_of(code));
  bytes.append(scope.bytes());
  store(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
  return frame.keep({Type::kCodeWithScope, bytes.view()});
}

struct Wrapper {
  std::string_view name;
  Value (*read)(Value given, Frame& frame);
};

constexpr Wrapper kWrappers[] = {
    {"$binary", read_binary},
    {"$code", read_text<Type::kCode>},
    {"$date", read_date},
    {"$dbPointer", read_pointer},
    {"$maxKey", read_marker<Type::kMaxKey>},
    {"$minKey", read_marker<Type::kMinKey>},
    {"$numberDecimal", read_converted<Type::kDecimal>},
    {"$numberDouble", read_double},
    {"$numberInt", read_converted<Type::kInt>},
    {"$numberLong", read_converted<Type::kLong>},
    {"$oid", read_converted<Type::kObjectId>},
    {"$regularExpression", read_regex},
    {"$symbol", read_text<Type::kSymbol>},
    {"$timestamp", read_timestamp},
    {"$undefined", read_marker<Type::kUndefined>},
    {"$uuid", read_uuid},
};

// What an object stands for; missing if it is an ordinary one.
Value unwrap(DocumentView object, Frame& frame) {
  for (const auto& [name, value] : object) {
    if (!name.starts_with('$')) continue;
    if (name == "$scope" || (name == "$code" && object.count() > 1)) {
      return read_code_with_scope(object, frame);
    }
    const auto* const wrapper = std::ranges::find(kWrappers, name, &Wrapper::name);
    if (wrapper == std::end(kWrappers)) continue;
    require(object.count() == 1, object);
    return wrapper->read(value, frame);
  }
  return {};
}

bool is_json_scalar(Value value) {
  return value.is_string() || value.is_null() || value.is_integer() ||
         value.type() == Type::kDouble || value.type() == Type::kBool;
}

void add_unwrapped(Builder& out, const Element& field, Frame& frame) {
  frame.tick();
  const auto [name, value] = field;
  const Value unwrapped = value.is_document() ? unwrap(value.as_document(), frame) : Value();
  if (!unwrapped.is_missing()) {
    out.add(name, unwrapped);
  } else if (value.is_document() || value.is_array()) {
    Builder& inner = value.is_array() ? out.open_array(name) : out.open_document(name);
    for (const Element& part : value.as_document()) add_unwrapped(inner, part, frame);
    out.close();
  } else {
    require(is_json_scalar(value), value);
    out.add(name, value);
  }
}

}  // namespace

Value from_extended_json(Value value, Frame& frame) {
  Builder holder;
  add_unwrapped(holder, {"", value}, frame);
  return frame.keep_document(holder).as_document().front().value;
}

}  // namespace ostraca::query
