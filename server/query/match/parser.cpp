#include "server/query/match/parser.h"

#include "proto/error.h"
#include "server/query/expression/expression.h"
#include "server/query/geo/near.h"
#include "server/query/geo/region.h"
#include "server/query/match/operands.h"
#include "server/query/match/schema.h"
#include "server/query/match/searches.h"
#include "server/query/text/search.h"

namespace ostraca::query {
namespace {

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

const Operator* find_operator(std::span<const Operator> table, std::string_view name) {
  for (const Operator& row : table) {
    if (row.name == name) return &row;
  }
  return nullptr;
}

const Operator* find_field_operator(std::string_view name);
const Operator* find_top_level_operator(std::string_view name);
void parse_operators(const Scope& scope, const FieldPath& path, DocumentView operators,
                     Predicate& parent);
void parse_clauses(const Scope& scope, DocumentView filter, Predicate& parent);

// A DBRef is a value, although its names start with '$'.
bool is_operator_document(Value value) {
  if (!value.is_document()) return false;
  const DocumentView document = value.as_document();
  return document.front().name.starts_with('$') && !(document.has("$ref") && document.has("$id"));
}

void parse_comparison(const Clause& clause, Predicate& parent) {
  const Type type = clause.element.value.type();
  if (type == Type::kUndefined) fail(ErrorCode::kBadValue, "cannot compare to undefined");
  if (type == Type::kRegex && clause.element.name != "$eq") {
    fail(ErrorCode::kBadValue, "Can't have a regular expression as the operand of {} on '{}'",
         clause.element.name, clause.path.dotted());
  }
  clause.add_to(parent);
}

// A value to equal, or a regular expression to match.
void parse_literal(const Clause& clause, Value literal, Predicate& parent) {
  if (literal.type() == Type::kRegex) {
    clause.with_operand(literal, Test::kRegex).add_to(parent).prepared =
        parse_pattern(literal.as_regex());
  } else {
    parse_comparison(clause.with_operand(literal, Test::kEqual), parent);
  }
}

void parse_in(const Clause& clause, Predicate& parent) {
  Predicate& in = clause.add_to(parent);
  std::vector<Value> values;
  for (const auto& [position, value] : clause.array_operand()) {
    if (is_operator_document(value)) {
      fail(ErrorCode::kBadValue, "cannot nest $ under {}", clause.element.name);
    }
    if (value.type() == Type::kUndefined) fail(ErrorCode::kBadValue, "cannot compare to undefined");
    if (value.type() == Type::kRegex) {
      parse_literal(clause, value, in);
    } else {
      values.push_back(value);
    }
  }
  in.prepared = ValueSet(std::move(values), in.collator);
}

template <auto Parse>
void parse_negated(const Clause& clause, Predicate& parent) {
  Parse(clause, clause.add_to(parent, Test::kNot));
}

void parse_not(const Clause& clause, Predicate& parent) {
  const Value operand = clause.element.value;
  Predicate& negation = clause.add_to(parent, Test::kNot);
  if (operand.type() == Type::kRegex) {
    parse_literal(clause, operand, negation);
    return;
  }
  if (!operand.is_document() || operand.as_document().empty()) {
    fail(ErrorCode::kBadValue, "$not argument must be a regex or a non-empty object");
  }
  parse_operators(clause.scope, clause.path, operand.as_document(),
                  negation.children.emplace_back());
}

void parse_exists(const Clause& clause, Predicate& parent) {
  Predicate& holder = clause.element.value.truthy() ? parent : clause.add_to(parent, Test::kNot);
  clause.add_to(holder).operand = true;
}

void parse_regex(const Clause& clause, Predicate& parent) {
  clause.add_to(parent).prepared =
      parse_pattern_with_options(clause.element.value, clause.siblings);
}

void parse_regex_options(const Clause& clause, Predicate&) {
  if (!clause.siblings.has("$regex")) fail(ErrorCode::kBadValue, "$options needs a $regex");
}

void parse_mod(const Clause& clause, Predicate& parent) {
  clause.add_to(parent).prepared = parse_modulo(clause.element.value);
}

void parse_type(const Clause& clause, Predicate& parent) {
  clause.add_to(parent).prepared = parse_types(clause.element.value);
}

void parse_bits(const Clause& clause, Predicate& parent) {
  clause.add_to(parent).prepared = parse_bit_positions(clause.element);
}

void parse_size(const Clause& clause, Predicate& parent) {
  clause.add_to(parent).operand = parse_array_size(clause.element.value);
}

void parse_elem_match(const Clause& clause, Predicate& parent) {
  if (!clause.element.value.is_document()) fail(ErrorCode::kBadValue, "$elemMatch needs an Object");
  const DocumentView condition = clause.element.value.as_document();
  const std::string_view first = condition.front().name;
  const Scope inner{clause.scope.environment, FilterPlace::kElemMatch, clause.scope.outermost};
  if (first.starts_with('$') && !is_reference_field(first) &&
      find_top_level_operator(first) == nullptr) {
    parse_operators(inner, FieldPath(), condition,
                    clause.add_to(parent, Test::kElemMatchValue).children.emplace_back());
  } else {
    parse_clauses(inner, condition,
                  clause.add_to(parent, Test::kElemMatchFields).children.emplace_back());
  }
}

void parse_all(const Clause& clause, Predicate& parent) {
  const auto is_elem_match = [](Value value) {
    return value.is_document() && value.as_document().front().name == "$elemMatch";
  };
  const DocumentView wanted = clause.array_operand();
  if (wanted.empty()) clause.add_to(parent, Test::kOr);
  const bool of_elem_matches = is_elem_match(wanted.front().value);
  for (const auto& [position, value] : wanted) {
    if (of_elem_matches) {
      if (!is_elem_match(value)) fail(ErrorCode::kBadValue, "$all/$elemMatch has to be consistent");
      parse_elem_match(clause.with_operand(value.as_document().front().value, clause.test), parent);
    } else {
      if (starts_with_field_operator(value)) fail(ErrorCode::kBadValue, "no $ expressions in $all");
      parse_literal(clause, value, parent);
    }
  }
}

void parse_region(const Clause& clause, Predicate& parent) {
  if (clause.siblings.count() > 1) {
    fail(ErrorCode::kBadValue, "{} must be its field's only operator", clause.element.name);
  }
  using Relation = geo::Region::Relation;
  const Relation relation =
      clause.test == Test::kGeoWithin ? Relation::kWithin : Relation::kIntersects;
  clause.add_to(parent).prepared =
      geo::Region::parse(relation, clause.element.value, clause.scope.environment.cooperate_hook);
}

// It reads the operators after it too.
void parse_near(const Clause& clause, Predicate& parent) {
  const std::string_view name = clause.element.name;
  const bool is_first = clause.siblings.front().name == name;
  if (is_first && clause.scope.outermost != FilterPlace::kScan) refuse_near();
  if (!is_first || clause.scope.place == FilterPlace::kElemMatch) {
    fail(ErrorCode::kBadValue, "{} must be the first operator of a top-level field", name);
  }
  clause.add_to(parent).prepared =
      std::make_shared<const geo::Near>(geo::Near::parse(clause.siblings));
}

void refuse(const Clause& clause, Predicate&) {
  unsupported(fmt::format("the {} query operator", clause.element.name));
}

constexpr Operator kFieldOperators[] = {
    {"$eq", parse_comparison, Test::kEqual},
    {"$gt", parse_comparison, Test::kGreater},
    {"$gte", parse_comparison, Test::kGreaterOrEqual},
    {"$lt", parse_comparison, Test::kLess},
    {"$lte", parse_comparison, Test::kLessOrEqual},
    {"$ne", parse_negated<parse_comparison>, Test::kEqual},
    {"$in", parse_in, Test::kIn},
    {"$nin", parse_negated<parse_in>, Test::kIn},
    {"$not", parse_not},
    {"$exists", parse_exists, Test::kExists},
    {"$type", parse_type, Test::kType},
    {"$regex", parse_regex, Test::kRegex},
    {"$options", parse_regex_options},
    {"$mod", parse_mod, Test::kMod},
    {"$all", parse_all},
    {"$elemMatch", parse_elem_match},
    {"$size", parse_size, Test::kSize},
    {"$bitsAllClear", parse_bits, Test::kBitsAllClear},
    {"$bitsAllSet", parse_bits, Test::kBitsAllSet},
    {"$bitsAnyClear", parse_bits, Test::kBitsAnyClear},
    {"$bitsAnySet", parse_bits, Test::kBitsAnySet},
    {"$geoWithin", parse_region, Test::kGeoWithin},
    {"$within", parse_region, Test::kGeoWithin},
    {"$geoIntersects", parse_region, Test::kGeoIntersects},
    {"$near", parse_near, Test::kNear},
    {"$nearSphere", parse_near, Test::kNear},
    {"$geoNear", parse_near, Test::kNear},
};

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
  const Operator* row = find_field_operator(name);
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

void refuse_in_query(const Clause& clause, Predicate& parent) {
  require_query(clause, ErrorCode::kBadValue);
  if (clause.scope.place != FilterPlace::kScan) {
    fail(ErrorCode::kBadValue, "{} is not allowed in this context", clause.element.name);
  }
  refuse(clause, parent);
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

const Operator* find_field_operator(std::string_view name) {
  return find_operator(kFieldOperators, name);
}

const Operator* find_top_level_operator(std::string_view name) {
  return find_operator(kTopLevelOperators, name);
}

void parse_operators(const Scope& scope, const FieldPath& path, DocumentView operators,
                     Predicate& parent) {
  for (const Element& element : operators) {
    const Operator* row = find_field_operator(element.name);
    if (row == nullptr) fail(ErrorCode::kBadValue, "unknown operator: {}", element.name);
    row->parse({scope, path, element, operators, row->test}, parent);
    if (row->test == Test::kNear) return;
  }
}

void parse_field(const Scope& scope, const Element& field, Predicate& parent) {
  const FieldPath path(field.name);
  if (is_operator_document(field.value)) {
    parse_operators(scope, path, field.value.as_document(), parent);
  } else {
    parse_literal({scope, path, field, {}, Test::kEqual}, field.value, parent);
  }
}

void parse_clauses(const Scope& scope, DocumentView filter, Predicate& parent) {
  for (const Element& element : filter) {
    if (!element.name.starts_with('$') || is_reference_field(element.name)) {
      parse_field(scope, element, parent);
      continue;
    }
    const Operator* row = find_top_level_operator(element.name);
    if (row == nullptr) fail(ErrorCode::kBadValue, "unknown top level operator: {}", element.name);
    row->parse({scope, FieldPath(), element, filter, row->test}, parent);
  }
}

}  // namespace

Predicate parse_predicate(DocumentView filter, const Environment& environment, FilterPlace place) {
  Predicate all;
  parse_clauses({environment, place}, filter, all);
  return all;
}

Predicate parse_condition(Value condition, const Environment& environment, FilterPlace place) {
  Predicate all;
  parse_field({environment, place}, {"", condition}, all);
  return all;
}

std::string_view operator_name(Test test) {
  for (const Operator& row : kFieldOperators) {
    if (row.test == test) return row.name;
  }
  for (const Operator& row : kTopLevelOperators) {
    if (row.test == test) return row.name;
  }
  return {};
}

bool starts_with_field_operator(Value value) {
  if (!value.is_document()) return false;
  const std::string_view name = value.as_document().front().name;
  return name != "$not" && find_field_operator(name) != nullptr;
}

bool is_plain_value(Value condition) {
  return condition.type() != Type::kRegex && condition.type() != Type::kUndefined &&
         !is_operator_document(condition);
}

}  // namespace ostraca::query
