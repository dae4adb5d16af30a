// The operators that stand in place of a field in a filter.
#include <memory>
#include <optional>
#include <utility>

#include "server/query/expression/expression.h"
#include "server/query/match/clause.h"
#include "server/query/match/schema.h"
#include "server/query/text/search.h"

namespace ostraca::query::match {
namespace {

void parse_list(const Clause& clause, Predicate& parent) {
  const auto& [name, operand] = clause.element;
  if (!operand.is_array() || operand.as_document().empty()) {
    fail(ErrorCode::kBadValue, "{} argument must be a non-empty array", name);
  }
  Predicate& list = clause.add_to(parent);
  for (const auto& [position, entry] : operand.as_document()) {
    if (!entry.is_document()) {
      fail(ErrorCode::kBadValue, "{} argument's entries must be objects", name);
    }
    parse_clauses(clause.scope, entry.as_document(), list.children.emplace_back());
  }
}

void parse_constant(const Clause& clause, Predicate& parent) {
  if (clause.element.value.to_exact_long() != 1) {
    fail(ErrorCode::kFailedToParse, "{} must be an integer value of 1", clause.element.name);
  }
  clause.add_to(parent);
}

// The command that carries the filter is what shows in logs, comment and all.
void parse_comment(const Clause&, Predicate&) {}

void require_query(const Clause& clause, ErrorCode code_in_update) {
  const std::string_view name = clause.element.name;
  if (clause.scope.place == FilterPlace::kElemMatch) {
    fail(ErrorCode::kBadValue, "{} can only be applied to the top-level document", name);
  }
  if (clause.scope.place == FilterPlace::kUpdate) {
    fail(code_in_update, "{} is not allowed in this context", name);
  }
}

Test mirrored(Test comparison) {
  switch (comparison) {
    case Test::kLess: return Test::kGreater;
    case Test::kLessOrEqual: return Test::kGreaterOrEqual;
    case Test::kGreater: return Test::kLess;
    case Test::kGreaterOrEqual: return Test::kLessOrEqual;
    default: return comparison;
  }
}

// Notes each comparison of a field with a constant that a valid expression requires, so that an
// index can serve it. A correlated $lookup has no other way to use one.
void add_implied_comparisons(Value spec, const Environment& environment, Predicate& expression) {
  if (!spec.is_document()) return;
  const auto [name, operands] = spec.as_document().front();
  if (!operands.is_array()) return;
  if (name == "$and") {
    for (const Element& operand : operands.as_document()) {
      add_implied_comparisons(operand.value, environment, expression);
    }
    return;
  }
  const Operator* row = find_operator(field_operators(), name);
  if (row == nullptr || row->parse != parse_comparison) return;
  Expression left = Expression::parse(operands.as_document()["0"], environment);
  Expression right = Expression::parse(operands.as_document()["1"], environment);
  Test test = row->test;
  if (!left.field_path()) {
    std::swap(left, right);
    test = mirrored(test);
  }
  const std::optional<std::string_view> path = left.field_path();
  if (!path || !right.constant()) return;
  // The constant may live inside the expression.
  auto owner = std::make_shared<const Expression>(std::move(right));
  const Value constant = owner->constant().value_or(Value());
  if (constant.is_nullish() || constant.is_array()) return;
  expression.children.push_back({.test = test,
                                 .path = FieldPath(*path),
                                 .operand = constant,
                                 .collator = environment.collator,
                                 .prepared = std::move(owner)});
}

void parse_expression(const Clause& clause, Predicate& parent) {
  require_query(clause, ErrorCode::kQueryFeatureNotAllowed);
  const Environment& environment = clause.scope.environment;
  Predicate& expression = clause.add_to(parent);
  expression.prepared =
      std::make_shared<const Expression>(Expression::parse(clause.element.value, environment));
  add_implied_comparisons(clause.element.value, environment, expression);
}

void parse_sample_rate(const Clause& clause, Predicate& parent) {
  require_query(clause, ErrorCode::kQueryFeatureNotAllowed);
  const Value rate = clause.element.value;
  if (!rate.is_number() || compare(rate, 0) < 0 || compare(rate, 1) > 0) {
    fail(ErrorCode::kBadValue, "The argument to $sampleRate must be a number in [0, 1]");
  }
  clause.add_to(parent).operand = rate.to_double();
}

void parse_schema(const Clause& clause, Predicate& parent) {
  if (clause.scope.outermost == FilterPlace::kUpdate) {
    fail(ErrorCode::kQueryFeatureNotAllowed, "$jsonSchema is not allowed in this context");
  }
  clause.add_to(parent).prepared = std::make_shared<const Schema>(
      clause.element.value, clause.scope.environment.cooperate_hook, Type::kDocument);
}

void parse_text(const Clause& clause, Predicate& parent) {
  if (clause.scope.place != FilterPlace::kScan) {
    fail(ErrorCode::kBadValue, "$text is not allowed in this context");
  }
  clause.add_to(parent).prepared = std::make_shared<const text::Search>(clause.element.value);
}

void refuse_in_query(const Clause& clause, Predicate&) {
  require_query(clause, ErrorCode::kBadValue);
  if (clause.scope.place != FilterPlace::kScan) {
    fail(ErrorCode::kBadValue, "{} is not allowed in this context", clause.element.name);
  }
  unsupported(fmt::format("the {} query operator", clause.element.name));
}

constexpr Operator kTopLevelOperators[] = {
    {"$and", parse_list, Test::kAnd},
    {"$or", parse_list, Test::kOr},
    {"$nor", parse_negated<parse_list>, Test::kOr},
    {"$expr", parse_expression, Test::kExpression},
    {"$comment", parse_comment},
    {"$alwaysTrue", parse_constant, Test::kAnd},
    {"$alwaysFalse", parse_constant, Test::kOr},
    {"$sampleRate", parse_sample_rate, Test::kSampleRate},
    {"$jsonSchema", parse_schema, Test::kSchema},
    {"$text", parse_text, Test::kText},
    {"$where", refuse_in_query},
};

}  // namespace

std::span<const Operator> top_level_operators() { return kTopLevelOperators; }

}  // namespace ostraca::query::match
