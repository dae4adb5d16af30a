#include "server/query/match/bounds.h"

#include <algorithm>

#include "server/query/match/value_bounds.h"

namespace ostraca::query {
namespace {

// What a predicate is applied to, as far as one key field is concerned.
enum class Shape : std::uint8_t {
  kOneKey,    // A document with no array along the path.
  kManyKeys,  // A document that may have some.
  kElement,   // An element of the array at the end of the path, which is itself a key.
};

struct Target {
  const KeyField& field;
  std::string_view path;  // What is left of the field's path below the enclosing $elemMatch.
  Shape shape;
};

Bounds analyse(const Predicate& predicate, const Target& target);

bool holds(const IntervalSet& keys, Value value) { return keys.contains(encode_key(value)); }

bool looks_only_at(const Predicate& predicate, const FieldPath& path) {
  return !any_leaf(
      predicate, [&path](const Predicate& leaf) { return !leaf.has_path() || leaf.path != path; });
}

// Filters also see an array whole, but its keys are its elements, or undefined if it has none.
Bounds widen_for_whole_arrays(Bounds bounds, const Collator* collator) {
  const char array_byte = key_type_byte(Type::kArray);
  const std::string first_array(1, array_byte);
  const std::string past_arrays(1, static_cast<char>(array_byte + 1));
  std::vector<Interval> elements;
  for (const Interval& interval : bounds.keys.intervals()) {
    const Interval::End high = interval.high();
    const bool stops_at_arrays =
        !high.inclusive && high.value.is_array() && high.value.as_document().empty();
    if (interval.stop() <= first_array || interval.start() >= past_arrays || stops_at_arrays) {
      continue;
    }
    if (!interval.is_point()) return unbounded();
    const Value first = high.value.as_document().front().value;
    elements.push_back(Interval::point(first.is_missing() ? Value::undefined() : first, collator));
  }
  if (elements.empty()) return bounds;
  return {bounds.keys.united(IntervalSet(std::move(elements))), false};
}

Bounds widen_for_arrays(Bounds bounds, const KeyField& field) {
  bounds = widen_for_whole_arrays(std::move(bounds), field.collator);
  if (field.path.is_top_level() || !holds(bounds.keys, Value::null())) return bounds;
  // In "a.0", a filter also finds the field "0" missing from the elements; that makes no key.
  if (field.path.has_position()) return unbounded();
  // An element that is not a document makes a null key for "a.b", but no value for a filter.
  bounds.exact = false;
  return bounds;
}

Bounds analyse_elem_match(const Predicate& predicate, const Target& target) {
  // An array that is reached by position, or is an element, is one key: its contents are not.
  if (target.shape == Shape::kElement || target.field.path.has_position()) return unbounded();
  const std::string_view array = predicate.path.dotted();
  const Predicate& condition = predicate.children.front();
  if (predicate.test == Test::kElemMatchValue && array == target.path) {
    return {analyse(condition, {target.field, {}, Shape::kElement}).keys, false};
  }
  if (predicate.test == Test::kElemMatchFields && array != target.path &&
      is_within(target.path, array)) {
    const std::string_view below = target.path.substr(array.size() + 1);
    return {analyse(condition, {target.field, below, Shape::kManyKeys}).keys, false};
  }
  return unbounded();
}

bool concerns(const Predicate& predicate, const Target& target) {
  return predicate.has_path() &&
         (target.shape == Shape::kElement || predicate.path.dotted() == target.path);
}

Bounds analyse_test(const Predicate& predicate, const Target& target) {
  if (!concerns(predicate, target)) return unbounded();
  Bounds bounds = bounds_of_values(predicate, target.field.collator);
  if (target.shape != Shape::kManyKeys) return bounds;
  return widen_for_arrays(std::move(bounds), target.field);
}

Bounds analyse_not(const Predicate& negated, const Target& target) {
  if (negated.test == Test::kExists && concerns(negated, target)) {
    return {IntervalSet({Interval::point(Value::null())}), false};
  }
  const Bounds inner = analyse(negated, target);
  if (!inner.exact) return unbounded();
  // With many keys, one outside does not rule out another inside.
  return {inner.keys.complement(), target.shape != Shape::kManyKeys};
}

Bounds analyse_or(const Predicate& any, const Target& target) {
  std::vector<Interval> intervals;
  bool exact = true;
  for (const Predicate& child : any.children) {
    const Bounds branch = analyse(child, target);
    if (!branch.exact && branch.keys.is_all()) return unbounded();
    exact = exact && branch.exact;
    intervals.insert(intervals.end(), branch.keys.intervals().begin(),
                     branch.keys.intervals().end());
  }
  return {IntervalSet(std::move(intervals)), exact};
}

// Gathers the bounds of conditions that must all hold.
class Conjunction {
 public:
  explicit Conjunction(Shape shape) : shape_(shape) {}

  void add(Bounds bounds) {
    if (!result_) {
      result_ = std::move(bounds);
    } else if (shape_ != Shape::kManyKeys) {
      result_ = {result_->keys.intersected(bounds.keys), result_->exact && bounds.exact};
    } else {
      // Different elements may satisfy the conditions, so only one of them can be used.
      if (looks_narrower(bounds.keys, result_->keys)) result_ = std::move(bounds);
      result_->exact = false;
    }
  }

  Bounds finish() { return result_ ? std::move(*result_) : Bounds{IntervalSet::all(), true}; }

 private:
  static bool looks_narrower(const IntervalSet& candidate, const IntervalSet& best) {
    if (best.is_all()) return true;
    if (!candidate.only_points()) return false;
    return !best.only_points() || candidate.intervals().size() < best.intervals().size();
  }

  Shape shape_;
  std::optional<Bounds> result_;
};

Bounds analyse_and(const Predicate& all, const Target& target) {
  Conjunction conjunction(target.shape);
  for (const Predicate& child : all.children) conjunction.add(analyse(child, target));
  return conjunction.finish();
}

Bounds analyse_expression(const Predicate& expression, const Target& target) {
  Conjunction conjunction(Shape::kOneKey);
  for (const Predicate& comparison : expression.children) {
    // An expression compares an array whole, so only equality rules arrays out.
    if (concerns(comparison, target) &&
        (target.shape == Shape::kOneKey || comparison.test == Test::kEqual)) {
      conjunction.add(bounds_of_implied_comparison(comparison, target.field.collator));
    }
  }
  return {conjunction.finish().keys, false};
}

Bounds analyse(const Predicate& predicate, const Target& target) {
  switch (predicate.test) {
    case Test::kAnd: return analyse_and(predicate, target);
    case Test::kOr: return analyse_or(predicate, target);
    case Test::kNot: return analyse_not(predicate.children.front(), target);
    case Test::kElemMatchFields:
    case Test::kElemMatchValue: return analyse_elem_match(predicate, target);
    case Test::kExpression: return analyse_expression(predicate, target);
    default: return analyse_test(predicate, target);
  }
}

bool requires_field(const Predicate& predicate, std::string_view path) {
  const auto child_requires = [path](const Predicate& child) {
    return requires_field(child, path);
  };
  const std::vector<Predicate>& children = predicate.children;
  if (predicate.test == Test::kAnd) {
    return std::any_of(children.begin(), children.end(), child_requires);
  }
  if (predicate.test == Test::kOr) {
    return std::all_of(children.begin(), children.end(), child_requires);
  }
  if (!predicate.has_path()) return false;
  const std::string_view tested = predicate.path.dotted();
  if (tested == path) return !matches_field(predicate, Value());
  return predicate.test == Test::kElemMatchFields && is_within(path, tested) &&
         requires_field(children.front(), path.substr(tested.size() + 1));
}

}  // namespace

Bounds bounds_for(const Filter& filter, const KeyField& field) {
  const Target target{field, field.path.dotted(),
                      field.multikey ? Shape::kManyKeys : Shape::kOneKey};
  Conjunction conjunction(target.shape);
  for (const Predicate& conjunct : conjuncts_of(filter.root())) {
    if (conjunct.has_path() && !is_within(target.path, conjunct.path.dotted())) continue;
    Bounds bounds = analyse(conjunct, target);
    if (!looks_only_at(conjunct, field.path)) {
      if (bounds.keys.is_all()) continue;
      bounds.exact = true;  // The conjunct stays in the filter, so nothing is claimed about it.
    }
    conjunction.add(std::move(bounds));
  }
  return conjunction.finish();
}

Filter without_path(const Filter& filter, const FieldPath& path) {
  Predicate rest;
  for (const Predicate& conjunct : conjuncts_of(filter.root())) {
    if (!looks_only_at(conjunct, path)) rest.children.push_back(conjunct);
  }
  return Filter(std::move(rest));
}

bool requires_field(const Filter& filter, const FieldPath& path) {
  // $elemMatch reads a nested array as a document, where keys would need a position.
  return !filter.empty() && !path.has_position() && requires_field(*filter.root(), path.dotted());
}

}  // namespace ostraca::query
