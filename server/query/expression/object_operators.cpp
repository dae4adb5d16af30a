#include "server/query/expression/field_map.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

bool has_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

Value object_to_array(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  Builder pairs;
  for (const auto& [name, value] : call.document(input, 40390)) {
    pairs.push_document().add("k", name).add("v", value).close();
  }
  return call.frame.keep_array(pairs);
}

Element read_array_pair(const Call& call, Value pair) {
  const DocumentView parts = call.array(pair, 40396);
  if (parts.count() != 2) call.reject(40397, "arrays of two elements", pair);
  auto part = parts.begin();
  const std::string_view name = call.string(part->value, 40395);
  if (has_nul(name)) call.reject(4940400, "keys without a null byte", pair);
  return {name, (++part)->value};
}

Element read_object_pair(const Call& call, Value pair) {
  const DocumentView parts = call.document(pair, 40391);
  if (parts.count() != 2) call.reject(40392, "objects of two fields", pair);
  if (!parts.has("k") || !parts.has("v")) call.reject(40393, "the fields 'k' and 'v'", pair);
  const std::string_view name = call.string(parts["k"], 40394);
  if (has_nul(name)) call.reject(4940401, "keys without a null byte", pair);
  return {name, parts["v"]};
}

Value array_to_object(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const DocumentView pairs = call.array(input, 40386);
  const Value first = pairs.front().value;
  if (!pairs.empty() && !first.is_array() && !first.is_document()) {
    call.reject(40398, "pairs as arrays or objects", first);
  }
  const auto read_pair = first.is_array() ? read_array_pair : read_object_pair;
  FieldMap<Value> fields;
  for (const Element& pair : pairs) {
    const auto [name, value] = read_pair(call, pair.value);
    fields.set(name, value);
  }
  Builder object;
  fields.write(object);
  return call.frame.keep_document(object);
}

Value get_field(const Call& call) {
  const std::string_view name = call.string(call.evaluate(0), 3041704);
  const Value input = call.evaluate(1);
  if (input.is_nullish()) return input.is_missing() ? Value() : Value::null();
  return input.is_document() ? input.as_document()[name] : Value();
}

constexpr Signature kGetField{0, 3041701, {{{"field", 3041702}, {"input", 3041703}}}};

NodePtr parse_get_field(const Operator& self, Value spec, Parser& parser) {
  if (spec.is_document() && !spec.as_document().front().name.starts_with('$')) {
    return make_call(self, parse_named_arguments(self, spec, parser), parser);
  }
  Arguments arguments;
  arguments.push_back(parser.parse(spec));
  arguments.push_back(parser.parse("$$CURRENT"));
  return make_call(self, std::move(arguments), parser);
}

// $unsetField has no third argument, and a missing value removes the field.
Value set_field(const Call& call) {
  const std::string_view name = call.evaluate(0).as_string();
  const Value input = call.evaluate(1);
  if (input.is_nullish()) return Value::null();
  const DocumentView fields = call.document(input, 4161105);
  Value pending = call.evaluate(2);
  Builder object;
  for (const Element& field : fields) {
    object.add(field.name, field.name == name ? std::exchange(pending, Value()) : field.value);
  }
  return call.frame.keep_document(object.add(name, pending));
}

constexpr Signature kSetField{
    4161100, 4161101, {{{"field", 4161102}, {"value", 4161103}, {"input", 4161109}}}};
constexpr Signature kUnsetField{4161100, 4161101, {{{"field", 4161102}, {"input", 4161109}}}};

NodePtr parse_set_field(const Operator& self, Value spec, Parser& parser) {
  self.signature->read(self.name, spec);
  const DocumentView given = spec.as_document();
  Arguments arguments;
  const Node& field = *arguments.emplace_back(parser.parse_unfolded(given["field"]));
  arguments.push_back(parser.parse(given["input"]));
  arguments.push_back(parser.parse_optional(given["value"]));
  if (!field.is_literal()) {
    const bool is_reference = given["field"].is_string();
    fail(ErrorCode{is_reference ? 4161108 : 4161106}, "{} needs a constant field", self.name);
  }
  const Value name = *field.constant();
  if (!name.is_string()) fail(ErrorCode{4161107}, "{} needs a string as its field", self.name);
  if (has_nul(name.as_string())) fail(ErrorCode{9534700}, "A field name may not hold a null byte");
  return make_call(self, std::move(arguments), parser);
}

Value bson_size(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  return static_cast<std::int32_t>(call.document(input, 31393).byte_size());
}

constexpr Operator kOperators[] = {
    {"$arrayToObject", array_to_object, {1, 1}},
    {"$bsonSize", bson_size, {1, 1}},
    {"$getField", get_field, {}, &kGetField, parse_get_field},
    {"$objectToArray", object_to_array, {1, 1}},
    {"$setField", set_field, {}, &kSetField, parse_set_field},
    {"$unsetField", set_field, {}, &kUnsetField, parse_set_field},
};

}  // namespace

std::span<const Operator> object_operators() { return kOperators; }

}  // namespace ostraca::query
