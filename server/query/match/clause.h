#pragma once

#include <span>
#include <string_view>

#include "proto/error.h"
#include "server/query/environment.h"
#include "server/query/match/parser.h"

// What the parser of filters shares with its two tables of operators.
namespace ostraca::query::match {

struct Scope {
  const Environment& environment;
  FilterPlace place;
  FilterPlace outermost = place;  // Of the whole filter, even inside $elemMatch.
};

// One operator of a filter. Parsing it adds children to a predicate that stands for "all of".
struct Clause {
  const Scope& scope;
  const FieldPath& path;  // Unused for the operators that stand in place of a field.
  Element element;        // The operator's name and its operand.
  DocumentView siblings;  // The document that holds it.
  Test test;              // From its row.

  Predicate& add_to(Predicate& parent, Test added) const {
    Predicate& child = parent.children.emplace_back();
    child.test = added;
    if (child.has_path()) child.path = path;
    child.operand = element.value;
    child.collator = scope.environment.collator;
    return child;
  }
  Predicate& add_to(Predicate& parent) const { return add_to(parent, test); }
  Clause with_operand(Value operand, Test other) const {
    return {scope, path, {element.name, operand}, siblings, other};
  }
  DocumentView array_operand() const {
    if (!element.value.is_array()) fail(ErrorCode::kBadValue, "{} needs an array", element.name);
    return element.value.as_document();
  }
};

struct Operator {
  std::string_view name;
  void (*parse)(const Clause& clause, Predicate& parent);
  Test test = Test::kAnd;
};

// Those that follow a field's name, and those that stand in its place.
std::span<const Operator> field_operators();
std::span<const Operator> top_level_operators();
const Operator* find_operator(std::span<const Operator> table, std::string_view name);  // Or null.

// A DBRef is a value, although its names start with '$'.
bool is_operator_document(Value value);

void parse_clauses(const Scope& scope, DocumentView filter, Predicate& parent);
void parse_operators(const Scope& scope, const FieldPath& path, DocumentView operators,
                     Predicate& parent);
void parse_comparison(const Clause& clause, Predicate& parent);
// A value to equal, or a regular expression to match.
void parse_literal(const Clause& clause, Value literal, Predicate& parent);

template <auto Parse>
void parse_negated(const Clause& clause, Predicate& parent) {
  Parse(clause, clause.add_to(parent, Test::kNot));
}

}  // namespace ostraca::query::match
