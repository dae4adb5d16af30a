#include "server/query/match/parser.h"

#include <algorithm>

#include "server/query/match/clause.h"

namespace ostraca::query {
namespace match {
namespace {

void parse_field(const Scope& scope, const Element& field, Predicate& parent) {
  const FieldPath path(field.name);
  if (is_operator_document(field.value)) {
    parse_operators(scope, path, field.value.as_document(), parent);
  } else {
    parse_literal({scope, path, field, {}, Test::kEqual}, field.value, parent);
  }
}

}  // namespace

const Operator* find_operator(std::span<const Operator> table, std::string_view name) {
  const auto row = std::ranges::find(table, name, &Operator::name);
  return row == table.end() ? nullptr : &*row;
}

bool is_operator_document(Value value) {
  if (!value.is_document()) return false;
  const DocumentView document = value.as_document();
  return document.front().name.starts_with('$') && !(document.has("$ref") && document.has("$id"));
}

void parse_operators(const Scope& scope, const FieldPath& path, DocumentView operators,
                     Predicate& parent) {
  for (const Element& element : operators) {
    const Operator* row = find_operator(field_operators(), element.name);
    if (row == nullptr) fail(ErrorCode::kBadValue, "unknown operator: {}", element.name);
    row->parse({scope, path, element, operators, row->test}, parent);
    if (row->test == Test::kNear) return;
  }
}

void parse_clauses(const Scope& scope, DocumentView filter, Predicate& parent) {
  for (const Element& element : filter) {
    if (!element.name.starts_with('$') || is_reference_field(element.name)) {
      parse_field(scope, element, parent);
      continue;
    }
    const Operator* row = find_operator(top_level_operators(), element.name);
    if (row == nullptr) fail(ErrorCode::kBadValue, "unknown top level operator: {}", element.name);
    row->parse({scope, FieldPath(), element, filter, row->test}, parent);
  }
}

}  // namespace match

Predicate parse_predicate(DocumentView filter, const Environment& environment, FilterPlace place) {
  Predicate all;
  match::parse_clauses({environment, place}, filter, all);
  return all;
}

Predicate parse_condition(Value condition, const Environment& environment, FilterPlace place) {
  Predicate all;
  match::parse_field({environment, place}, {"", condition}, all);
  return all;
}

std::string_view operator_name(Test test) {
  for (const auto table : {match::field_operators(), match::top_level_operators()}) {
    const auto row = std::ranges::find(table, test, &match::Operator::test);
    if (row != table.end()) return row->name;
  }
  return {};
}

bool starts_with_field_operator(Value value) {
  if (!value.is_document()) return false;
  const std::string_view name = value.as_document().front().name;
  return name != "$not" && match::find_operator(match::field_operators(), name) != nullptr;
}

bool is_plain_value(Value condition) {
  return condition.type() != Type::kRegex && condition.type() != Type::kUndefined &&
         !match::is_operator_document(condition);
}

}  // namespace ostraca::query
