#include <algorithm>

#include "proto/error.h"
#include "server/query/match/schema_keyword.h"

// $jsonSchema's keywords for objects. A property's name is a dotted path, as in a filter.
namespace ostraca::query {
namespace {

bool exists(const FieldPath& path, Value object) {
  return path.any_value(object.as_document(), LeafArray::kWhole,
                        [](Value value, int) { return !value.is_missing(); });
}

// The first value at the path, unless the schema matches some value there.
Value mismatch_at(const FieldPath& path, const Schema& schema, Value object) {
  Value first;
  const bool matched =
      path.any_value(object.as_document(), LeafArray::kWhole, [&](Value value, int) {
        if (first.is_missing()) first = value;
        return !value.is_missing() && schema.matches(value);
      });
  return matched ? Value() : first;
}

bool parse_properties(SchemaRule& rule, const SchemaSource& source) {
  for (const auto& [name, spec] : document_operand(rule)) {
    rule.paths.emplace_back(name);
    rule.schemas.push_back(source.parse(spec));
  }
  return true;
}

bool test_properties(const SchemaRule& rule, Value object) {
  for (std::size_t at = 0; at < rule.paths.size(); ++at) {
    if (!mismatch_at(rule.paths[at], rule.schemas[at], object).is_missing()) return false;
  }
  return true;
}

void explain_properties(const SchemaRule& rule, Value object, Builder& out) {
  out.open_array("propertiesNotSatisfied");
  for (std::size_t at = 0; at < rule.paths.size(); ++at) {
    const Schema& schema = rule.schemas[at];
    const Value value = mismatch_at(rule.paths[at], schema, object);
    if (value.is_missing()) continue;
    schema.add_annotations(out.push_document().add("propertyName", rule.paths[at].dotted()));
    schema.add_failures("details", value, out);
    out.close();
  }
  out.close();
}

Pattern parse_name_pattern(std::string_view pattern) {
  return {{pattern, {}}, CompiledRegex(pattern, {}, {.bad_pattern = ErrorCode::kBadValue})};
}

bool parse_additional_properties(SchemaRule& rule, const SchemaSource& source) {
  if (!parse_additional(rule, source)) return false;
  if (const Value named = source.siblings["properties"]; named.is_document()) {
    for (const Element& property : named.as_document()) rule.keys.emplace(property.name);
  }
  if (const Value patterns = source.siblings["patternProperties"]; patterns.is_document()) {
    for (const Element& entry : patterns.as_document()) {
      rule.patterns.push_back(parse_name_pattern(entry.name));
    }
  }
  return true;
}

bool is_stray(const SchemaRule& rule, const Element& field) {
  const auto covers = [&field](const Pattern& names) { return names.compiled.matches(field.name); };
  if (rule.keys.contains(std::string(field.name)) || std::ranges::any_of(rule.patterns, covers)) {
    return false;
  }
  return rule.schemas.empty() || !rule.schemas.front().matches(field.value);
}

// Its value is missing if there is none.
Element find_field(Value object, FunctionRef<bool(const Element&)> wanted) {
  for (const Element& field : object.as_document()) {
    if (wanted(field)) return field;
  }
  return {};
}

Element first_stray(const SchemaRule& rule, Value object) {
  return find_field(object, [&rule](const Element& field) { return is_stray(rule, field); });
}

bool test_additional_properties(const SchemaRule& rule, Value object) {
  return first_stray(rule, object).value.is_missing();
}

void explain_additional_properties(const SchemaRule& rule, Value object, Builder& out) {
  if (rule.schemas.empty()) {
    add_specified(rule, out).open_array("additionalProperties");
    for (const Element& field : object.as_document()) {
      if (is_stray(rule, field)) out.push(field.name);
    }
    out.close();
    return;
  }
  const Element stray = first_stray(rule, object);
  rule.schemas.front().add_annotations(out);
  out.add("reason", "at least one additional property did not match the subschema");
  rule.schemas.front().add_failures("details", stray.value, out.add("failingProperty", stray.name));
}

bool parse_pattern_properties(SchemaRule& rule, const SchemaSource& source) {
  for (const auto& [pattern, spec] : document_operand(rule)) {
    rule.schemas.push_back(source.parse(spec));
    rule.patterns.push_back(parse_name_pattern(pattern));
  }
  return true;
}

Element first_against_pattern(const SchemaRule& rule, std::size_t at, Value object) {
  return find_field(object, [&rule, at](const Element& field) {
    return rule.patterns[at].compiled.matches(field.name) && !rule.schemas[at].matches(field.value);
  });
}

bool test_pattern_properties(const SchemaRule& rule, Value object) {
  for (std::size_t at = 0; at < rule.patterns.size(); ++at) {
    if (!first_against_pattern(rule, at, object).value.is_missing()) return false;
  }
  return true;
}

void explain_pattern_properties(const SchemaRule& rule, Value object, Builder& out) {
  out.open_array("details");
  for (std::size_t at = 0; at < rule.patterns.size(); ++at) {
    const auto [name, value] = first_against_pattern(rule, at, object);
    if (value.is_missing()) continue;
    rule.schemas[at].add_annotations(out.push_document().add("propertyName", name));
    out.add("regexMatched", rule.patterns[at].source.pattern);
    rule.schemas[at].add_failures("details", value, out);
    out.close();
  }
  out.close();
}

void parse_names(SchemaRule& rule) {
  std::unordered_set<std::string_view> seen;
  for (const auto& [position, name] : array_operand(rule)) {
    require_operand(rule, name.is_string(), "an array of strings");
    if (!seen.insert(name.as_string()).second) {
      fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword '{}' names '{}' twice",
           rule.keyword->name, name.as_string());
    }
    rule.paths.emplace_back(name.as_string());
  }
  if (rule.paths.empty()) {
    fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword '{}' needs at least one name",
         rule.keyword->name);
  }
}

bool parse_required(SchemaRule& rule, const SchemaSource&) {
  parse_names(rule);
  std::ranges::sort(rule.paths, {}, &FieldPath::dotted);
  return true;
}

bool test_required(const SchemaRule& rule, Value object) {
  return std::ranges::all_of(rule.paths,
                             [object](const FieldPath& path) { return exists(path, object); });
}

void add_missing(const SchemaRule& rule, Value object, Builder& out) {
  out.open_array("missingProperties");
  for (const FieldPath& path : rule.paths) {
    if (!exists(path, object)) out.push(path.dotted());
  }
  out.close();
}

void explain_required(const SchemaRule& rule, Value object, Builder& out) {
  add_missing(rule, object, add_specified(rule, out));
}

bool test_min_properties(const SchemaRule& rule, Value object) {
  return object.as_document().count() >= rule.count;
}

bool test_max_properties(const SchemaRule& rule, Value object) {
  return object.as_document().count() <= rule.count;
}

void explain_size(const SchemaRule& rule, Value object, Builder& out) {
  add_specified(rule, out).add("reason", "specified number of properties was not satisfied");
  out.add("numberOfProperties", static_cast<int>(object.as_document().count()));
}

// Each path has a part, with the names or the schema that it calls for.
bool parse_dependencies(SchemaRule& rule, const SchemaSource& source) {
  for (const auto& [name, dependency] : document_operand(rule)) {
    rule.paths.emplace_back(name);
    SchemaRule& part = rule.parts.emplace_back(SchemaRule{rule.keyword, dependency});
    if (dependency.is_array()) {
      parse_names(part);
    } else {
      part.schemas.push_back(source.parse(dependency));
    }
  }
  return true;
}

bool meets_dependency(const SchemaRule& rule, std::size_t at, Value object) {
  if (!exists(rule.paths[at], object)) return true;
  const SchemaRule& part = rule.parts[at];
  return part.schemas.empty() ? test_required(part, object) : part.schemas.front().matches(object);
}

// Unlike the others, MongoDB explains this keyword even for an object where another type is wanted.
bool test_dependencies(const SchemaRule& rule, Value value) {
  for (std::size_t at = 0; value.is_document() && at < rule.paths.size(); ++at) {
    if (!meets_dependency(rule, at, value)) return false;
  }
  return true;
}

void explain_dependencies(const SchemaRule& rule, Value object, Builder& out) {
  out.open_array("failingDependencies");
  for (std::size_t at = 0; at < rule.paths.size(); ++at) {
    if (meets_dependency(rule, at, object)) continue;
    out.push_document().add("conditionalProperty", rule.paths[at].dotted());
    if (const SchemaRule& part = rule.parts[at]; part.schemas.empty()) {
      add_missing(part, object, out);
    } else {
      part.schemas.front().add_failures("details", object, out);
    }
    out.close();
  }
  out.close();
}

constexpr SchemaKeyword kKeywords[] = {
    {"properties", Type::kDocument, parse_properties, test_properties, explain_properties},
    {"additionalProperties", Type::kDocument, parse_additional_properties,
     test_additional_properties, explain_additional_properties},
    {"patternProperties", Type::kDocument, parse_pattern_properties, test_pattern_properties,
     explain_pattern_properties},
    {"required", Type::kDocument, parse_required, test_required, explain_required},
    {"minProperties", Type::kDocument, parse_count, test_min_properties, explain_size},
    {"maxProperties", Type::kDocument, parse_count, test_max_properties, explain_size},
    {"dependencies", Type::kMissing, parse_dependencies, test_dependencies, explain_dependencies},
};

}  // namespace

std::span<const SchemaKeyword> object_keywords() { return kKeywords; }

}  // namespace ostraca::query
