#include "server/query/pipeline/window/bounds.h"

#include "proto/error.h"
#include "server/query/arithmetic.h"
#include "server/query/expression/operator.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query::window {
namespace {

constexpr ErrorCode kMalformed = ErrorCode::kFailedToParse;

OwnedValue parse_offset(Value spec, bool must_be_whole, const Environment& environment) {
  if (spec.identical("unbounded")) return {};
  if (spec.identical("current")) return OwnedValue(0);
  const Expression expression = Expression::parse(spec, environment);
  const Value offset = expression.constant().value_or(Value());
  if (!offset.is_number()) {
    fail(kMalformed, "A window's bound must be 'unbounded', 'current' or a constant number");
  }
  if (!must_be_whole) return OwnedValue(offset);
  const std::optional<std::int32_t> whole = to_exact_int(offset);
  if (!whole) fail(kMalformed, "A bound in documents or units of time must be a 32-bit integer");
  return OwnedValue(*whole);
}

void require_axis(const SortPattern* sort) {
  if (sort == nullptr || sort->size() != 1) {
    fail(ErrorCode{5339902}, "A range window needs a sortBy of one field");
  }
  if (sort->spec().front().value.is_document()) {
    fail(ErrorCode{8947400}, "A range window needs a sortBy of a field, not of $meta");
  }
  if (sort->direction(0) != Direction::kAscending) {
    fail(ErrorCode{8947401}, "A range window needs an ascending sortBy");
  }
}

}  // namespace

Bounds Bounds::parse(Value spec, const SortPattern* sort, const Environment& environment) {
  static constexpr Signature kWindow{9, 9, {{{"documents"}, {"range"}, {"unit"}}}};
  const auto given = kWindow.read("window", spec);
  Bounds bounds{.is_range = !given[1].is_missing()};
  const Value pair = given[bounds.is_range ? 1 : 0];
  if (bounds.is_range && !given[0].is_missing()) {
    fail(kMalformed, "A window has either documents or a range");
  }
  if (const Value unit = given[2]; !unit.is_missing()) {
    if (!bounds.is_range) fail(kMalformed, "Only a range window has a unit");
    if (!unit.is_string()) fail(kMalformed, "A window's unit must be a string");
    bounds.unit.emplace(unit.as_string(), environment);
  }
  if (pair.is_missing()) return bounds;
  if (!pair.is_array() || pair.as_document().count() != 2) {
    fail(kMalformed, "A window's bounds must be an array of two");
  }
  const bool must_be_whole = !bounds.is_range || bounds.unit;
  auto element = pair.as_document().begin();
  bounds.lower = parse_offset(element->value, must_be_whole, environment);
  bounds.lower_is_value = bounds.is_range && !element->value.identical("current");
  bounds.upper = parse_offset((++element)->value, must_be_whole, environment);
  bounds.upper_is_value = bounds.is_range && !element->value.identical("current");
  if (!bounds.upper.get().is_missing() && compare(bounds.lower, bounds.upper) > 0) {
    fail(ErrorCode{5339900}, "A window's lower bound must not exceed its upper one");
  }
  if (bounds.is_range) require_axis(sort);
  return bounds;
}

void Bounds::require_position(Value position) const {
  const bool is_date = position.type() == Type::kDate;
  if (unit ? is_date : position.is_number()) return;
  if (is_date) fail(ErrorCode{5429413}, "A range window over dates needs a unit");
  fail(ErrorCode{unit ? 5429513 : 5429414}, "This range window needs {} in its sortBy, not {}",
       unit ? "dates" : "numbers", type_name(position.type()));
}

Value Bounds::edge(Value position, Value offset, Arena& arena) const {
  if (unit) return unit->add(position.as_date(), offset.as_long());
  return add_numbers(position, offset, arena);
}

}  // namespace ostraca::query::window
