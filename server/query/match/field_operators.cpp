// The operators that follow a field's name in a filter.
#include <memory>
#include <vector>

#include "server/query/geo/near.h"
#include "server/query/geo/region.h"
#include "server/query/match/clause.h"
#include "server/query/match/operands.h"
#include "server/query/match/searches.h"

namespace ostraca::query::match {
namespace {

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
      find_operator(top_level_operators(), first) == nullptr) {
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

}  // namespace

void parse_comparison(const Clause& clause, Predicate& parent) {
  const Type type = clause.element.value.type();
  if (type == Type::kUndefined) fail(ErrorCode::kBadValue, "cannot compare to undefined");
  if (type == Type::kRegex && clause.element.name != "$eq") {
    fail(ErrorCode::kBadValue, "Can't have a regular expression as the operand of {} on '{}'",
         clause.element.name, clause.path.dotted());
  }
  clause.add_to(parent);
}

void parse_literal(const Clause& clause, Value literal, Predicate& parent) {
  if (literal.type() == Type::kRegex) {
    clause.with_operand(literal, Test::kRegex).add_to(parent).prepared =
        parse_pattern(literal.as_regex());
  } else {
    parse_comparison(clause.with_operand(literal, Test::kEqual), parent);
  }
}

std::span<const Operator> field_operators() { return kFieldOperators; }

}  // namespace ostraca::query::match
