#include "server/query/match/implication.h"

#include <algorithm>

#include "server/query/match/predicate.h"
#include "server/query/match/value_bounds.h"

namespace ostraca::query {
namespace {

bool is_comparison(Test test) {
  return test == Test::kLessOrEqual || test == Test::kLess || test == Test::kEqual ||
         test == Test::kGreater || test == Test::kGreaterOrEqual || test == Test::kIn;
}

// Tests of one path see the same values, and pass if any of them does. So it is enough that each
// value that passes the first also passes the second.
bool value_implies(const Predicate& known, const Predicate& wanted) {
  if (wanted.test == Test::kExists) return !matches_field(known, Value());
  if (known.test == Test::kType && wanted.test == Test::kType) {
    return (std::get<TypeSet>(known.prepared) & ~std::get<TypeSet>(wanted.prepared)).none();
  }
  if (!is_comparison(known.test) || !is_comparison(wanted.test)) {
    return known.test == wanted.test && known.children.empty() && !known.operand.is_missing() &&
           known.operand.identical(wanted.operand);
  }
  if (matches_field(known, Value()) && !matches_field(wanted, Value())) return false;
  const Bounds allowed = bounds_of_values(wanted, wanted.collator);
  const Bounds possible = bounds_of_values(known, wanted.collator);
  return allowed.exact && possible.keys.intersected(allowed.keys.complement()).empty();
}

bool implies(const Predicate& known, const Predicate& wanted) {
  const auto follows = [&known](const Predicate& part) { return implies(known, part); };
  const auto suffices = [&wanted](const Predicate& part) { return implies(part, wanted); };
  if (wanted.test == Test::kAnd) return std::ranges::all_of(wanted.children, follows);
  if (known.test == Test::kOr) return std::ranges::all_of(known.children, suffices);
  if (wanted.test == Test::kOr && std::ranges::any_of(wanted.children, follows)) return true;
  if (known.test == Test::kAnd) return std::ranges::any_of(known.children, suffices);
  return known.has_path() && wanted.has_path() && known.path == wanted.path &&
         value_implies(known, wanted);
}

}  // namespace

bool implies(const Filter& filter, const Filter& condition) {
  return condition.empty() || (!filter.empty() && implies(*filter.root(), *condition.root()));
}

}  // namespace ostraca::query
