#include <algorithm>

#include "proto/error.h"
#include "server/query/match/operands.h"
#include "server/query/match/schema_keyword.h"

// $jsonSchema's keywords for values of any type.
namespace ostraca::query {
namespace {

bool parse_annotation(SchemaRule& rule, const SchemaSource&) {
  require_operand(rule, rule.operand.is_string(), "a string");
  return false;
}

bool refuse_encryption(SchemaRule& rule, const SchemaSource&) {
  unsupported(fmt::format("the $jsonSchema keyword '{}'", rule.keyword->name));
}

bool parse_schemas(SchemaRule& rule, const SchemaSource& source) {
  for (const Element& spec : array_operand(rule)) rule.schemas.push_back(source.parse(spec.value));
  if (rule.schemas.empty()) {
    fail(ErrorCode::kBadValue, "The $jsonSchema keyword '{}' needs at least one schema",
         rule.keyword->name);
  }
  return true;
}

auto matching(Value value) {
  return [value](const Schema& schema) { return schema.matches(value); };
}

bool test_all(const SchemaRule& rule, Value value) {
  return std::ranges::all_of(rule.schemas, matching(value));
}

bool test_any(const SchemaRule& rule, Value value) {
  return std::ranges::any_of(rule.schemas, matching(value));
}

bool test_one(const SchemaRule& rule, Value value) {
  return std::ranges::count_if(rule.schemas, matching(value)) == 1;
}

void explain_unsatisfied(const SchemaRule& rule, Value value, Builder& out) {
  out.open_array("schemasNotSatisfied");
  for (int index = 0; index < std::ssize(rule.schemas); ++index) {
    const Schema& schema = rule.schemas[index];
    if (schema.matches(value)) continue;
    schema.add_annotations(out.push_document().add("index", index));
    schema.add_failures("details", value, out);
    out.close();
  }
  out.close();
}

void explain_one(const SchemaRule& rule, Value value, Builder& out) {
  if (!test_any(rule, value)) return explain_unsatisfied(rule, value, out);
  out.add("reason", "more than one subschema matched").open_array("matchingSchemaIndexes");
  for (int index = 0; index < std::ssize(rule.schemas); ++index) {
    if (rule.schemas[index].matches(value)) out.push(index);
  }
  out.close();
}

bool parse_not(SchemaRule& rule, const SchemaSource& source) {
  rule.schemas.push_back(source.parse(rule.operand));
  return true;
}

bool test_not(const SchemaRule& rule, Value value) { return !test_any(rule, value); }

void explain_not(const SchemaRule&, Value, Builder& out) {
  out.add("reason", "child expression matched");
}

bool parse_enum(SchemaRule& rule, const SchemaSource&) {
  const DocumentView values = array_operand(rule);
  for (const Element& element : values) rule.keys.insert(schema_key(element.value));
  if (values.empty() || rule.keys.size() != values.count()) {
    fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword 'enum' needs values, each only once");
  }
  return true;
}

bool test_enum(const SchemaRule& rule, Value value) {
  return rule.keys.contains(schema_key(value));
}

void explain_enum(const SchemaRule& rule, Value value, Builder& out) {
  add_reason(rule, "value was not found in enum", value, out);
}

constexpr std::pair<std::string_view, std::string_view> kJsonTypes[] = {
    {"array", "array"},   {"boolean", "bool"},  {"null", "null"},
    {"number", "number"}, {"object", "object"}, {"string", "string"},
};

std::string_view bson_alias_of(std::string_view json_type) {
  for (const auto& [name, alias] : kJsonTypes) {
    if (name == json_type) return alias;
  }
  fail(ErrorCode::kBadValue, "'{}' is not a JSON type", json_type);
}

bool parse_type_names(SchemaRule& rule, FunctionRef<std::string_view(std::string_view)> alias_of) {
  const std::vector<Value> names =
      rule.operand.is_array() ? elements_of(rule.operand.as_document()) : std::vector{rule.operand};
  for (const Value name : names) {
    require_operand(rule, name.is_string(), "a string or an array of strings");
    if (name.as_string() == "integer") {
      fail(ErrorCode::kFailedToParse, "$jsonSchema has no type 'integer': use the bsonType 'int'");
    }
    rule.keys.emplace(name.as_string());
  }
  if (names.empty() || rule.keys.size() != names.size()) {
    fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword '{}' needs types, each only once",
         rule.keyword->name);
  }
  for (const Value name : names) rule.types |= parse_types(alias_of(name.as_string()));
  return true;
}

bool parse_json_type(SchemaRule& rule, const SchemaSource& source) {
  if (source.siblings.has("bsonType")) {
    fail(ErrorCode::kFailedToParse, "A schema cannot have both 'type' and 'bsonType'");
  }
  return parse_type_names(rule, [](std::string_view name) { return bson_alias_of(name); });
}

bool parse_bson_type(SchemaRule& rule, const SchemaSource&) {
  return parse_type_names(rule, [](std::string_view name) { return name; });
}

bool test_type(const SchemaRule& rule, Value value) {
  return rule.types[static_cast<std::size_t>(value.type())];
}

void explain_type(const SchemaRule& rule, Value value, Builder& out) {
  add_reason(rule, "type did not match", value, out).add("consideredType", type_name(value.type()));
}

constexpr SchemaKeyword kKeywords[] = {
    {"title", Type::kMissing, parse_annotation},
    {"description", Type::kMissing, parse_annotation},
    {"encrypt", Type::kMissing, refuse_encryption},
    {"encryptMetadata", Type::kMissing, refuse_encryption},
    {"allOf", Type::kMissing, parse_schemas, test_all, explain_unsatisfied},
    {"anyOf", Type::kMissing, parse_schemas, test_any, explain_unsatisfied},
    {"oneOf", Type::kMissing, parse_schemas, test_one, explain_one},
    {"not", Type::kMissing, parse_not, test_not, explain_not},
    {"enum", Type::kMissing, parse_enum, test_enum, explain_enum},
    {"type", Type::kMissing, parse_json_type, test_type, explain_type},
    {"bsonType", Type::kMissing, parse_bson_type, test_type, explain_type},
};

}  // namespace

std::span<const SchemaKeyword> general_keywords() { return kKeywords; }

}  // namespace ostraca::query
