#include <fmt/core.h>

#include <cmath>

#include "proto/code_with_scope.h"
#include "server/query/expression/conversion.h"
#include "server/query/expression/db_pointer.h"
#include "server/query/expression/extended_json.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::query {
namespace {

constexpr Date kEndOfReadableDates{32'535'215'999'000};  // MongoDB's, in the year 3000.

bool stays(Value value, bool relaxed) {
  if (value.is_integer()) return relaxed;
  if (value.type() == Type::kDouble) return relaxed && std::isfinite(value.as_double());
  return value.is_string() || value.is_null() || value.type() == Type::kBool;
}

Document wrap_date(Date date, bool relaxed) {
  if (relaxed && date >= Date{} && date < kEndOfReadableDates)
    return {{"$date", scalar_text(date)}};
  return {{"$date", Document{{"$numberLong", scalar_text(date.millis)}}}};
}

Document wrap_binary(Value value) {
  if (value.is_uuid()) return {{"$uuid", scalar_text(value)}};
  const auto [bytes, subtype] = value.as_binary();
  return {{"$binary",
           Document{{"base64", to_base64(bytes)}, {"subType", fmt::format("{:x}", subtype)}}}};
}

Document wrap_regex(Regex regex) {
  return {{"$regularExpression", Document{{"pattern", regex.pattern}, {"options", regex.flags}}}};
}

Document wrap_timestamp(ClusterTime time) {
  return {{"$timestamp",
           Document{{"t", std::int64_t{time.seconds}}, {"i", std::int64_t{time.increment}}}}};
}

Document wrap_pointer(const DbPointer& pointer) {
  return {{"$dbPointer", Document{{"$ref", pointer.collection}, {"$id", pointer.id.to_string()}}}};
}

Document wrap(Value value, bool relaxed, Frame& frame) {
  switch (value.type()) {
    case Type::kInt: return {{"$numberInt", scalar_text(value)}};
    case Type::kLong: return {{"$numberLong", scalar_text(value)}};
    case Type::kDouble: return {{"$numberDouble", scalar_text(value)}};
    case Type::kDecimal: return {{"$numberDecimal", scalar_text(value)}};
    case Type::kObjectId: return {{"$oid", scalar_text(value)}};
    case Type::kSymbol: return {{"$symbol", value.as_string()}};
    case Type::kCode: return {{"$code", value.as_string()}};
    case Type::kMinKey: return {{"$minKey", 1}};
    case Type::kMaxKey: return {{"$maxKey", 1}};
    case Type::kDate: return wrap_date(value.as_date(), relaxed);
    case Type::kBinary: return wrap_binary(value);
    case Type::kRegex: return wrap_regex(value.as_regex());
    case Type::kTimestamp: return wrap_timestamp(value.as_timestamp());
    case Type::kDbPointer: return wrap_pointer(DbPointer(value));
    case Type::kCodeWithScope: {
      const CodeWithScope parts(value);
      return {{"$code", parts.code}, {"$scope", to_extended_json(parts.scope, false, frame)}};
    }
    default: return {{"$undefined", true}};
  }
}

void add_wrapped(Builder& out, const Element& field, bool relaxed, Frame& frame) {
  frame.tick();
  const auto [name, value] = field;
  if (stays(value, relaxed)) {
    out.add(name, value);
  } else if (value.is_document() || value.is_array()) {
    Builder& inner = value.is_array() ? out.open_array(name) : out.open_document(name);
    for (const Element& part : value.as_document()) add_wrapped(inner, part, relaxed, frame);
    out.close();
  } else {
    out.add(name, wrap(value, relaxed, frame));
  }
}

}  // namespace

Value to_extended_json(Value value, bool relaxed, Frame& frame) {
  Builder holder;
  add_wrapped(holder, {"", value}, relaxed, frame);
  return frame.keep_document(holder).as_document().front().value;
}

}  // namespace ostraca::query
