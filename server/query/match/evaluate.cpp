#include <algorithm>
#include <cmath>

#include "server/query/expression/expression.h"
#include "server/query/geo/near.h"
#include "server/query/geo/region.h"
#include "server/query/match/operands.h"
#include "server/query/match/predicate.h"
#include "server/query/match/schema.h"
#include "server/query/match/searches.h"
#include "server/query/text/search.h"

namespace ostraca::query {
namespace {

// What a predicate's paths start from.
struct Subject {
  enum class Kind : std::uint8_t {
    kDocument,
    kField,    // The value of each path's first component.
    kElement,  // The value to test, whatever the path.
  };

  Kind kind;
  Value value;
};

bool evaluate(const Predicate& predicate, const Subject& subject, int* position);

template <class Order>
bool order_passes(Test test, Order order) {
  switch (test) {
    case Test::kLess: return order < 0;
    case Test::kLessOrEqual: return order <= 0;
    case Test::kGreater: return order > 0;
    case Test::kGreaterOrEqual: return order >= 0;
    default: return order == 0;
  }
}

// Only values of one rank compare, except with MinKey and MaxKey; NaN is neither above nor below.
bool test_comparison(const Predicate& predicate, Value value) {
  const Value operand = predicate.operand;
  const Test test = predicate.test;
  if (value.is_integer() && operand.is_integer()) {
    return order_passes(test, value.as_long() <=> operand.as_long());
  }
  if (value.is_string() && operand.is_string() && predicate.collator == nullptr) {
    if (test == Test::kEqual) return value.as_string() == operand.as_string();
    return order_passes(test, value.as_string() <=> operand.as_string());
  }
  if (value.is_missing()) value = Value::null();
  if (value.type() != operand.type() && type_rank(value.type()) != type_rank(operand.type())) {
    if (operand.type() == Type::kMinKey) return order_passes(test, 1);
    return operand.type() == Type::kMaxKey && order_passes(test, -1);
  }
  if (value.is_number() && value.is_nan() != operand.is_nan()) return false;
  return order_passes(test, compare(value, operand, predicate.collator));
}

bool test_regex(const Predicate& predicate, Value value) {
  const auto& pattern = std::get<Pattern>(predicate.prepared);
  if (value.is_string() || value.type() == Type::kSymbol) {
    return pattern.compiled.matches(value.as_string());
  }
  if (value.type() != Type::kRegex) return false;
  const Regex stored = value.as_regex();
  return stored.pattern == pattern.source.pattern && stored.flags == pattern.source.flags;
}

bool test_in(const Predicate& predicate, Value value) {
  if (value.is_missing()) value = Value::null();
  if (std::get<ValueSet>(predicate.prepared).contains(value)) return true;
  return std::any_of(predicate.children.begin(), predicate.children.end(),
                     [value](const Predicate& regex) { return test_regex(regex, value); });
}

bool test_mod(const Predicate& predicate, Value value) {
  const auto [divisor, remainder] = std::get<Modulo>(predicate.prepared);
  const std::optional<std::int64_t> dividend = truncate_to_long(value);
  if (!dividend) return false;
  // Dividing the least long by -1 overflows.
  return (divisor == -1 ? 0 : *dividend % divisor) == remainder;
}

bool test_bits(const Predicate& predicate, Value value) {
  const bool is_binary = value.type() == Type::kBinary;
  const std::optional<std::int64_t> number = value.to_exact_long();
  if (!is_binary && !number) return false;
  // Numbers extend their sign to the left, and binary data zeros.
  const auto is_set = [&](std::uint32_t bit) {
    if (number) return ((*number >> std::min(bit, 63U)) & 1) != 0;
    const std::string_view bytes = value.as_binary().data;
    return bit / 8 < bytes.size() && ((bytes[bit / 8] >> (bit % 8)) & 1) != 0;
  };
  const auto& bits = std::get<BitPositions>(predicate.prepared);
  switch (predicate.test) {
    case Test::kBitsAllSet: return std::all_of(bits.begin(), bits.end(), is_set);
    case Test::kBitsAllClear: return std::none_of(bits.begin(), bits.end(), is_set);
    case Test::kBitsAnySet: return std::any_of(bits.begin(), bits.end(), is_set);
    default: return !std::all_of(bits.begin(), bits.end(), is_set);
  }
}

bool test_elements(const Predicate& predicate, Value array, int& matched) {
  if (!array.is_array()) return false;
  const bool as_documents = predicate.test == Test::kElemMatchFields;
  const Subject::Kind kind = as_documents ? Subject::Kind::kDocument : Subject::Kind::kElement;
  int position = 0;
  for (const auto& [name, element] : array.as_document()) {
    const bool eligible = !as_documents || element.is_document() || element.is_array();
    if (eligible && evaluate(predicate.children.front(), {kind, element}, nullptr)) {
      if (matched == kNoPosition) matched = position;
      return true;
    }
    ++position;
  }
  return false;
}

// `position` comes in as that of the value, and $elemMatch fills it in if there is none.
bool test_value(const Predicate& predicate, Value value, int& position) {
  switch (predicate.test) {
    case Test::kElemMatchFields:
    case Test::kElemMatchValue: return test_elements(predicate, value, position);
    case Test::kSize:
      return value.is_array() &&
             value.as_document().count() == static_cast<std::size_t>(predicate.operand.as_long());
    case Test::kRegex: return test_regex(predicate, value);
    case Test::kMod: return test_mod(predicate, value);
    case Test::kExists: return !value.is_missing();
    case Test::kIn: return test_in(predicate, value);
    case Test::kBitsAllSet:
    case Test::kBitsAllClear:
    case Test::kBitsAnySet:
    case Test::kBitsAnyClear: return test_bits(predicate, value);
    case Test::kType:
      return std::get<TypeSet>(predicate.prepared)[static_cast<std::size_t>(value.type())];
    case Test::kGeoWithin:
    case Test::kGeoIntersects:
      return std::get<std::shared_ptr<const geo::Region>>(predicate.prepared)->matches(value);
    default: return test_comparison(predicate, value);
  }
}

bool evaluate_path(const Predicate& predicate, const Subject& subject, int* position) {
  const auto visit = [&predicate, position](Value value, int at) {
    if (!test_value(predicate, value, at)) return false;
    if (position != nullptr && at != kNoPosition) *position = at;
    return true;
  };
  if (subject.kind == Subject::Kind::kElement) return visit(subject.value, kNoPosition);
  const Value first = subject.kind == Subject::Kind::kField
                          ? subject.value
                          : subject.value.as_document()[predicate.path.front()];
  const bool tests_arrays = predicate.test == Test::kElemMatchFields ||
                            predicate.test == Test::kElemMatchValue ||
                            predicate.test == Test::kSize;
  return predicate.path.any_value_from(
      first, tests_arrays ? LeafArray::kWhole : LeafArray::kElementsThenWhole, visit);
}

bool evaluate_expression(const Predicate& predicate, DocumentView document) {
  Arena arena;
  const auto& expression = std::get<std::shared_ptr<const Expression>>(predicate.prepared);
  return expression->evaluate(document, arena).truthy();
}

bool is_sampled(double rate) {
  constexpr int kFractionBits = 53;
  const auto draw = static_cast<double>(random_bits() >> (64 - kFractionBits));
  return std::ldexp(draw, -kFractionBits) < rate;
}

bool evaluate(const Predicate& predicate, const Subject& subject, int* position) {
  switch (predicate.test) {
    case Test::kAnd:
      for (const Predicate& child : predicate.children) {
        if (!evaluate(child, subject, position)) return false;
      }
      return true;
    case Test::kOr:
      for (const Predicate& child : predicate.children) {
        if (evaluate(child, subject, nullptr)) return true;
      }
      return false;
    case Test::kNot: return !evaluate(predicate.children.front(), subject, nullptr);
    case Test::kExpression: return evaluate_expression(predicate, subject.value.as_document());
    case Test::kSchema:
      return std::get<std::shared_ptr<const Schema>>(predicate.prepared)
          ->matches(subject.value.as_document());
    case Test::kSampleRate: return is_sampled(predicate.operand.as_double());
    case Test::kText: return text_of(predicate).matches(subject.value.as_document());
    case Test::kNear:
      return subject.kind == Subject::Kind::kDocument &&
             near_of(predicate).nearest(subject.value.as_document(), predicate.path);
    default: return evaluate_path(predicate, subject, position);
  }
}

}  // namespace

bool any_leaf(const Predicate& predicate, FunctionRef<bool(const Predicate&)> visit) {
  if (!predicate.is_logical()) return visit(predicate);
  return std::any_of(predicate.children.begin(), predicate.children.end(),
                     [visit](const Predicate& child) { return any_leaf(child, visit); });
}

bool matches_document(const Predicate& predicate, DocumentView document, int* position) {
  return evaluate(predicate, {Subject::Kind::kDocument, document}, position);
}

bool matches_field(const Predicate& predicate, Value value) {
  return evaluate(predicate, {Subject::Kind::kField, value}, nullptr);
}

}  // namespace ostraca::query
