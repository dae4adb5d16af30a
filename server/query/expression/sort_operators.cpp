// Operators that order the elements of an array.
#include <algorithm>

#include "server/query/element_order.h"
#include "server/query/expression/operator.h"
#include "server/query/match/value_set.h"
#include "server/query/stable_sort.h"

namespace ostraca::query {
namespace {

enum Argument : std::uint8_t { kInput, kSortBy, kCount };

auto order_of(const Call& call) {
  return [&frame = call.frame,
          order = ElementOrder(call.evaluate_or(kSortBy, 1), call.frame.collator())](Value left,
                                                                                     Value right) {
    frame.tick();
    return order(left, right);
  };
}

std::vector<Value> sorted_elements(const Call& call, Value input, int code_if_not_array) {
  std::vector<Value> values = elements_of(call.array(input, code_if_not_array));
  stable_sort_by(values, order_of(call));
  return values;
}

Value sort_array(const Call& call) {
  const Value input = call.evaluate(kInput);
  if (input.is_nullish()) return Value::null();
  return call.frame.keep_values(sorted_elements(call, input, 2942504));
}

enum class End : std::uint8_t { kTop, kBottom };

// Of equal elements, it gives the first.
template <End kEnd, int kCodeIfNotArray>
Value extreme(const Call& call) {
  const Value input = call.evaluate(kInput);
  if (input.is_nullish()) return Value::null();
  const auto order = order_of(call);
  Value best;
  for (const auto& [index, value] : call.array(input, kCodeIfNotArray)) {
    if (best.is_missing() || (kEnd == End::kTop ? order(value, best) : order(best, value)) < 0) {
      best = value;
    }
  }
  return best.is_missing() ? Value::null() : best;
}

template <End kEnd, int kCodeIfNotWhole, int kCodeIfNotArray, int kCodeIfNegative>
Value extremes(const Call& call) {
  const Value n = call.evaluate(kCount);
  const Value input = call.evaluate(kInput);
  if (n.is_nullish() || input.is_nullish()) return Value::null();
  const std::int64_t wanted = call.int64(n, kCodeIfNotWhole);
  if (wanted < 0) call.reject(kCodeIfNegative, "an n that is not negative", n);
  const std::vector<Value> values = sorted_elements(call, input, kCodeIfNotArray);
  const std::span all(values);
  const std::size_t count = std::min<std::size_t>(wanted, all.size());
  return call.frame.keep_values(kEnd == End::kTop ? all.first(count) : all.last(count));
}

void require_array_order(Value order) {
  if (ElementOrder::is_valid(order)) return;
  if (order.is_document()) {
    fail(ErrorCode{2942505}, "sortBy must have field paths, each with 1 or -1");
  }
  fail(ErrorCode{order.is_number() ? 2942506 : 2942507}, "sortBy must be 1, -1 or an object");
}

NodePtr parse_sorting(const Operator& self, Value spec, Parser& parser) {
  const auto given = self.signature->read(self.name, spec);
  const Value order = given[kSortBy];
  if (!order.is_missing()) require_array_order(order);
  Arguments arguments;
  arguments.push_back(parser.parse(given[kInput]));
  arguments.push_back(order.is_missing() ? nullptr : make_literal(order));
  arguments.push_back(parser.parse_optional(given[kCount]));
  return make_call(self, std::move(arguments), parser);
}

constexpr Signature kSort{2942500, 2942501, {{{"input", 2942502}, {"sortBy", 2942503}}}};
constexpr Signature kTop{7212113, 7212114, {{{"input", 7212115}, {"sortBy"}}}};
constexpr Signature kBottom{7212122, 7212123, {{{"input", 7212124}, {"sortBy"}}}};
constexpr Signature kTopN{721218, 721219, {{{"input", 7212111}, {"sortBy"}, {"n", 7212110}}}};
constexpr Signature kBottomN{7212117, 7212118, {{{"input", 7212120}, {"sortBy"}, {"n", 7212119}}}};

constexpr Operator kOperators[] = {
    {"$bottom", extreme<End::kBottom, 721217>, {}, &kBottom, parse_sorting},
    {"$bottomN", extremes<End::kBottom, 721214, 721215, 721216>, {}, &kBottomN, parse_sorting},
    {"$sortArray", sort_array, {}, &kSort, parse_sorting},
    {"$top", extreme<End::kTop, 721213>, {}, &kTop, parse_sorting},
    {"$topN", extremes<End::kTop, 721210, 721211, 721212>, {}, &kTopN, parse_sorting},
};

}  // namespace

std::span<const Operator> sort_operators() { return kOperators; }

}  // namespace ostraca::query
