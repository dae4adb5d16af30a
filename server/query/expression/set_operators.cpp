// Operators that treat arrays as sets. Sets come out in ascending order.
#include <algorithm>

#include "server/query/expression/operator.h"
#include "server/query/key_table.h"
#include "server/query/match/value_set.h"
#include "server/query/stable_sort.h"

namespace ostraca::query {
namespace {

ValueSet to_set(std::vector<Value> values, Frame& frame) {
  // ValueSet would sort them too, but could not be interrupted.
  stable_sort_by(values, [&](Value left, Value right) {
    frame.tick();
    return compare(left, right, frame.collator());
  });
  return {std::move(values), frame.collator()};
}

ValueSet to_set(const Call& call, Value array, int code) {
  return to_set(elements_of(call.array(array, code)), call.frame);
}

bool is_subset(const ValueSet& part, const ValueSet& whole) {
  return std::all_of(part.values().begin(), part.values().end(),
                     [&](Value value) { return whole.contains(value); });
}

Value set_union(const Call& call) {
  std::vector<Value> all;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value input = call.evaluate(index);
    if (input.is_nullish()) return Value::null();
    for (const Element& element : call.array(input, 17043)) all.push_back(element.value);
    call.frame.require_room(all.size() * sizeof(Value));
  }
  return call.frame.keep_values(to_set(std::move(all), call.frame).values());
}

Value set_intersection(const Call& call) {
  std::vector<Value> common;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value input = call.evaluate(index);
    if (input.is_nullish()) return Value::null();
    const ValueSet next = to_set(call, input, 17047);
    if (index == 0) common.assign(next.values().begin(), next.values().end());
    std::erase_if(common, [&](Value value) { return !next.contains(value); });
  }
  return call.frame.keep_values(common);
}

// This one keeps the order of its first argument.
Value set_difference(const Call& call) {
  const Value left = call.evaluate(0);
  const Value right = call.evaluate(1);
  if (left.is_nullish() || right.is_nullish()) return Value::null();
  const DocumentView elements = call.array(left, 17048);
  ValueTable seen(call.frame.collator());
  for (const Element& element : call.array(right, 17049)) seen.insert(element.value);
  Builder rest;
  for (const Element& element : elements) {
    if (seen.insert(element.value).is_new) rest.push(element.value);
  }
  return call.frame.keep_array(rest);
}

Value set_equals(const Call& call) {
  const ValueSet first = to_set(call, call.evaluate(0), 17044);
  for (std::size_t index = 1; index < call.size(); ++index) {
    const ValueSet other = to_set(call, call.evaluate(index), 17044);
    if (other.values().size() != first.values().size() || !is_subset(first, other)) return false;
  }
  return true;
}

NodePtr parse_set_equals(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_listed_arguments(self, spec, parser);
  if (arguments.size() < 2) fail(ErrorCode{17045}, "$setEquals needs at least two arguments");
  for (const NodePtr& argument : arguments) {
    if (argument->is_literal() && !argument->constant()->is_array()) {
      fail(ErrorCode{5887502}, "$setEquals needs arrays");
    }
  }
  return make_call(self, std::move(arguments), parser);
}

// MongoDB evaluates the literals last, which decides between a null and an error, and between
// equal elements.
NodePtr parse_commutative(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_listed_arguments(self, spec, parser);
  stable_sort_by(arguments, [](const NodePtr& left, const NodePtr& right) {
    return left->is_literal() <=> right->is_literal();
  });
  return make_call(self, std::move(arguments), parser);
}

Value set_is_subset(const Call& call) {
  const ValueSet part = to_set(call, call.evaluate(0), 17046);
  return is_subset(part, to_set(call, call.evaluate(1), 17042));
}

template <bool kDecisive, int kCode>
Value quantify(const Call& call) {
  for (const Element& element : call.array(call.evaluate(0), kCode)) {
    if (element.value.truthy() == kDecisive) return kDecisive;
  }
  return !kDecisive;
}

constexpr Operator kOperators[] = {
    {"$allElementsTrue", quantify<false, 17040>, {1, 1}},
    {"$anyElementTrue", quantify<true, 17041>, {1, 1}},
    {"$setDifference", set_difference, {2, 2}},
    {.name = "$setEquals", .evaluate = set_equals, .parse = parse_set_equals},
    {.name = "$setIntersection", .evaluate = set_intersection, .parse = parse_commutative},
    {"$setIsSubset", set_is_subset, {2, 2}},
    {.name = "$setUnion", .evaluate = set_union, .parse = parse_commutative},
};

}  // namespace

std::span<const Operator> set_operators() { return kOperators; }

}  // namespace ostraca::query
