// Comparison, boolean and conditional operators, and $literal.
#include <algorithm>
#include <functional>

#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

int order_of_arguments(const Call& call) {
  const Value left = call.evaluate(0);
  return compare(left, call.evaluate(1), call.frame.collator());
}

template <class Relation>
Value relate(const Call& call) {
  return Relation()(order_of_arguments(call), 0);
}

Value three_way(const Call& call) {
  const int order = order_of_arguments(call);
  return static_cast<int>(order > 0) - static_cast<int>(order < 0);
}

// $or stops at the first true argument, and $and at the first false one.
template <bool kDecisive>
Value connect(const Call& call) {
  for (std::size_t index = 0; index < call.size(); ++index) {
    if (call.evaluate(index).truthy() == kDecisive) return kDecisive;
  }
  return !kDecisive;
}

bool is_always(bool truth, const Node& node) {
  return node.is_literal() && node.constant()->truthy() == truth;
}

// A decisive literal settles it, wherever it stands.
template <bool kDecisive>
NodePtr parse_connective(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_listed_arguments(self, spec, parser);
  for (const NodePtr& argument : arguments) {
    if (parser.folds() && is_always(kDecisive, *argument)) return make_literal(kDecisive);
  }
  return make_call(self, std::move(arguments), parser);
}

Value negate(const Call& call) { return !call.evaluate(0).truthy(); }

// The arguments are conditions and results in turn, and then perhaps a default.
Value choose(const Call& call) {
  std::size_t index = 0;
  for (; index + 1 < call.size(); index += 2) {
    if (call.evaluate(index).truthy()) return call.evaluate(index + 1);
  }
  if (call.has(index)) return call.evaluate(index);
  fail(ErrorCode{40066}, "$switch found no matching branch, and has no default");
}

constexpr Signature kCond{0, 17083, {{{"if", 17080}, {"then", 17081}, {"else", 17082}}}};

NodePtr parse_cond(const Operator& self, Value spec, Parser& parser) {
  const auto read = spec.is_document() ? parse_named_arguments : parse_listed_arguments;
  return make_call(self, read(self, spec, parser), parser);
}

NodePtr parse_switch(const Operator& self, Value spec, Parser& parser) {
  static constexpr Signature kSwitch{40060, 40067, {{{"branches", 40068}, {"default"}}}};
  static constexpr Signature kBranch{40062, 40063, {{{"case", 40064}, {"then", 40065}}}};
  const auto given = kSwitch.read(self.name, spec);
  if (!given[0].is_array()) fail(ErrorCode{40061}, "The branches of $switch must be an array");
  Arguments arguments;
  bool may_match = false;
  bool has_matched = false;
  // A branch that can never be reached must not fail by being folded.
  const auto add = [&](Value part, bool is_reachable) -> const Node& {
    return *arguments.emplace_back(is_reachable ? parser.parse(part) : parser.parse_unfolded(part));
  };
  for (const Element& branch : given[0].as_document()) {
    const auto parts = kBranch.read("A branch of $switch", branch.value);
    const Node& condition = add(parts[0], !has_matched);
    add(parts[1], !has_matched && !is_always(false, condition));
    may_match = may_match || !is_always(false, condition);
    has_matched = has_matched || is_always(true, condition);
  }
  if (arguments.empty()) fail(ErrorCode{40068}, "$switch needs at least one branch");
  if (parser.folds() && !may_match && given[1].is_missing()) {
    fail(ErrorCode{40069}, "Every case of this $switch is false, and it has no default");
  }
  arguments.push_back(parser.parse_optional(given[1]));
  return make_call(self, std::move(arguments), parser);
}

Value first_not_null(const Call& call) {
  for (std::size_t index = 0; index + 1 < call.size(); ++index) {
    const Value value = call.evaluate(index);
    if (!value.is_nullish()) return value;
  }
  return call.evaluate(call.size() - 1);
}

NodePtr parse_if_null(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_listed_arguments(self, spec, parser);
  if (arguments.size() < 2) fail(ErrorCode{1257300}, "$ifNull needs at least two arguments");
  return make_call(self, std::move(arguments), parser);
}

NodePtr parse_literal(const Operator&, Value spec, Parser&) { return make_literal(spec); }

// What $bucket groups by. Its arguments are a value, a default, and ascending boundaries.
Value bucket(const Call& call) {
  constexpr std::size_t kFirstBoundary = 2;
  const Value subject = call.evaluate(0);
  const auto boundaries = call.arguments.subspan(kFirstBoundary);
  const auto above = std::ranges::partition_point(boundaries, [&](const NodePtr& boundary) {
    return compare(boundary->evaluate(call.frame), subject, call.frame.collator()) <= 0;
  });
  if (above != boundaries.begin() && above != boundaries.end()) {
    return above[-1]->evaluate(call.frame);
  }
  const Value fallback = call.evaluate(1);
  if (fallback.is_missing()) fail(ErrorCode{7158303}, "A value is in no bucket, with no default");
  return fallback;
}

constexpr Operator kOperators[] = {
    {"$_internalBucket", bucket, {4}},
    {"$eq", relate<std::equal_to<>>, {2, 2}},
    {"$ne", relate<std::not_equal_to<>>, {2, 2}},
    {"$lt", relate<std::less<>>, {2, 2}},
    {"$lte", relate<std::less_equal<>>, {2, 2}},
    {"$gt", relate<std::greater<>>, {2, 2}},
    {"$gte", relate<std::greater_equal<>>, {2, 2}},
    {"$cmp", three_way, {2, 2}},
    {.name = "$and", .evaluate = connect<false>, .parse = parse_connective<false>},
    {.name = "$or", .evaluate = connect<true>, .parse = parse_connective<true>},
    {"$not", negate, {1, 1}},
    {"$cond", choose, {3, 3}, &kCond, parse_cond},
    {.name = "$switch", .evaluate = choose, .parse = parse_switch},
    {.name = "$ifNull", .evaluate = first_not_null, .parse = parse_if_null},
    {.name = "$literal", .parse = parse_literal},
    {.name = "$const", .parse = parse_literal},
};

}  // namespace

std::span<const Operator> logic_operators() { return kOperators; }

}  // namespace ostraca::query
