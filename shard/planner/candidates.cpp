#include <algorithm>
#include <tuple>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/match/bounds.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/index/entries.h"
#include "shard/planner/access_path.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using query::Interval;
using query::IntervalSet;

// Past this many, no further $or is looked at.
constexpr std::size_t kMaxCandidates = 8;

struct Candidate {
  Plan plan;
  std::uint32_t bounded_fields = 0;  // A bit for each.
  std::size_t point_fields = 0;      // The leading fields that are bound to single values.
  std::size_t seek_fields = 0;       // Those, and the next if it has bounds: they narrow the scan.

  const IndexAccess& access() const { return plan.indexes.front(); }
  const Index& index() const { return *access().index; }
};

bool has_bit(std::uint32_t bits, std::size_t position) { return (bits >> position & 1) != 0; }

IntervalSet hashes_of(const IntervalSet& values, const Collator* collator) {
  if (!values.only_points()) return IntervalSet::all();
  std::vector<Interval> hashes;
  for (const Interval& point : values.intervals()) {
    hashes.push_back(Interval::point(hash_key(point.low().value, collator)));
  }
  return IntervalSet(std::move(hashes));
}

// A key takes such fields from one element of an array, but different elements may match.
bool shares_array(const Index& index, std::size_t field, std::uint32_t bounded_fields) {
  if (!index.is_multikey(field)) return false;
  for (std::size_t other = 0; other < field; ++other) {
    if (has_bit(bounded_fields & index.multikey_fields, other) &&
        index.paths[other].front() == index.paths[field].front()) {
      return true;
    }
  }
  return false;
}

query::Bounds field_bounds(const Index& index, std::size_t field, const Filter& filter) {
  if (index.fields[field].derived) {
    const AccessPath* path = find_access_path(index);
    if (path == nullptr || path->bounds == nullptr) return {IntervalSet::all()};
    return {path->bounds(index, field, filter)};
  }
  query::Bounds bounds = query::bounds_for(filter, {.path = index.paths[field],
                                                    .multikey = index.is_multikey(field),
                                                    .collator = index.collator});
  if (index.fields[field].hashed) return {hashes_of(bounds.keys, index.collator), false};
  return bounds;
}

// A sparse index leaves out the keys whose fields are all missing.
bool holds_every_match(const Candidate& candidate, const Filter& filter) {
  const Index& index = candidate.index();
  if (index.key_maker) {
    for (std::size_t field = 0; field < index.fields.size(); ++field) {
      if (index.fields[field].derived && has_bit(candidate.bounded_fields, field)) return true;
    }
    return false;
  }
  if (!index.sparse) return true;
  for (std::size_t field = 0; field < index.fields.size(); ++field) {
    if (index.multikey_fields == 0 && query::requires_field(filter, index.paths[field]))
      return true;
    if (!has_bit(candidate.bounded_fields, field)) continue;
    const Value null = index.fields[field].hashed ? hash_for_index(Value::null()) : Value::null();
    if (!candidate.access().bounds[field].contains(encode_key(null))) return true;
  }
  return false;
}

// The field's key is the document's one value, so that the index has the documents in its order.
bool is_orderly(const Index& index, std::size_t field, const query::FieldPath& path) {
  return index.paths[field] == path && !index.fields[field].hashed &&
         !index.fields[field].derived && !index.is_multikey(field);
}

bool is_constant(const IndexAccess& access, const query::FieldPath& path) {
  for (std::size_t field = 0; field < access.bounds.size(); ++field) {
    if (access.is_point(field) && is_orderly(*access.index, field, path)) return true;
  }
  return false;
}

// The direction in which the scan gives that order, if there is one.
std::optional<Direction> direction_for(const IndexAccess& access, const query::SortPattern& sort) {
  const Index& index = *access.index;
  std::optional<Direction> direction;
  std::size_t field = 0;
  for (std::size_t position = 0; position < sort.size(); ++position) {
    const query::FieldPath& path = sort.paths()[position];
    if (is_constant(access, path)) continue;
    while (access.is_point(field)) ++field;
    if (field == index.fields.size() || !is_orderly(index, field, path)) return std::nullopt;
    const bool same = index.fields[field].direction == sort.direction(position);
    const Direction needed = same ? Direction::kAscending : Direction::kDescending;
    if (direction.value_or(needed) != needed) return std::nullopt;
    direction = needed;
    ++field;
  }
  return direction.value_or(Direction::kAscending);
}

Candidate bound_index(const Index& index, const RecordSearch& search, query::Bounds leading) {
  Candidate candidate{.plan = {.kind = Plan::Kind::kIndexes, .residual = search.filter}};
  Plan& plan = candidate.plan;
  IndexAccess& access = plan.indexes.emplace_back(IndexAccess{.index = &index});
  const auto add_field = [&](std::size_t field, query::Bounds bounds) {
    if (bounds.keys.is_all()) return;
    if (bounds.keys.empty()) plan.kind = Plan::Kind::kNothing;
    if (bounds.exact) plan.residual = query::without_path(plan.residual, index.paths[field]);
    if (field == candidate.point_fields) {
      ++candidate.seek_fields;
      if (bounds.keys.only_points()) ++candidate.point_fields;
    }
    candidate.bounded_fields |= std::uint32_t{1} << field;
    while (access.bounds.size() < field) access.bounds.push_back(IntervalSet::all());
    access.bounds.push_back(std::move(bounds.keys));
  };
  add_field(0, std::move(leading));
  for (std::size_t field = 1; field < index.fields.size() && !plan.residual.empty(); ++field) {
    if (shares_array(index, field, candidate.bounded_fields)) continue;
    add_field(field, field_bounds(index, field, search.filter));
  }

  plan.sorted = search.sort == nullptr || plan.kind == Plan::Kind::kNothing;
  if (!plan.sorted && search.collator == index.collator) {
    const std::optional<Direction> direction = direction_for(access, *search.sort);
    plan.sorted = direction.has_value();
    plan.direction = direction.value_or(Direction::kAscending);
  }
  return candidate;
}

std::optional<Candidate> consider(const Index& index, const RecordSearch& search) {
  if (!is_usable(index, search.filter)) return std::nullopt;
  query::Bounds leading = field_bounds(index, 0, search.filter);
  const bool narrows = !leading.keys.is_all() ||
                       (index.sparse && query::requires_field(search.filter, index.paths[0]));
  const bool may_sort = search.sort != nullptr && search.sort->paths()[0] == index.paths[0];
  if (!narrows && !may_sort) return std::nullopt;
  Candidate candidate = bound_index(index, search, std::move(leading));
  if (!narrows && !candidate.plan.sorted) return std::nullopt;
  if (!holds_every_match(candidate, search.filter)) return std::nullopt;
  return candidate;
}

bool finds_at_most_one(const Candidate& candidate) {
  return candidate.plan.kind == Plan::Kind::kNothing ||
         (candidate.index().unique && candidate.access().is_one_key());
}

// The most promising first.
std::vector<Candidate> index_candidates(const Collection& collection, const RecordSearch& search) {
  std::vector<Candidate> candidates;
  for (const Index& index : collection.indexes) {
    if (auto candidate = consider(index, search)) candidates.push_back(std::move(*candidate));
  }
  std::ranges::sort(candidates, std::greater(), [](const Candidate& candidate) {
    return std::tuple(finds_at_most_one(candidate), candidate.seek_fields, candidate.point_fields,
                      candidate.plan.sorted, candidate.plan.residual.empty(),
                      -std::ssize(candidate.index().fields),
                      ~static_cast<std::uint32_t>(candidate.index().table));
  });
  return candidates;
}

// Whatever the data, `better` reads no more: it narrows by every field that `other` has bounds on.
bool dominates(const Candidate& better, const Candidate& other) {
  if (finds_at_most_one(better)) return true;
  if (other.plan.sorted && !better.plan.sorted) return false;
  const auto narrowing = std::span(better.index().paths).first(better.seek_fields);
  for (std::size_t field = 0; field < other.index().fields.size(); ++field) {
    if (has_bit(other.bounded_fields, field) &&
        std::ranges::find(narrowing, other.index().paths[field]) == narrowing.end()) {
      return false;
    }
  }
  return true;
}

// The union of a scan for each branch, if every branch has an index.
std::optional<Plan> plan_union(const Collection& collection, const RecordSearch& search,
                               const std::vector<Filter>& conjuncts, std::size_t chosen) {
  const std::vector<Filter> branches = conjuncts[chosen].alternatives();
  if (branches.empty()) return std::nullopt;
  Plan united{.kind = Plan::Kind::kIndexes, .sorted = search.sort == nullptr};
  bool exact = true;
  for (const Filter& branch : branches) {
    std::vector<Candidate> candidates = index_candidates(collection, {.filter = branch});
    if (candidates.empty()) return std::nullopt;
    Plan& best = candidates.front().plan;
    if (best.kind == Plan::Kind::kNothing) continue;
    exact = exact && best.residual.empty();
    united.indexes.push_back(std::move(best.indexes.front()));
  }
  if (united.indexes.empty()) return Plan{.kind = Plan::Kind::kNothing, .sorted = true};
  for (std::size_t i = 0; i < conjuncts.size(); ++i) {
    if (i != chosen || !exact) united.residual = query::conjunction(united.residual, conjuncts[i]);
  }
  return united;
}

Plan collection_plan(const RecordSearch& search, Direction direction) {
  return {.direction = direction, .residual = search.filter, .sorted = search.sort == nullptr};
}

Plan hinted_plan(const Collection& collection, const RecordSearch& search) {
  const Value hint = search.hint;
  if (!hint.is_string() && !hint.is_document()) {
    fail(ErrorCode::kFailedToParse, "a hint must be a string or an object");
  }
  if (hint.is_document() && hint.as_document().has("$natural")) {
    if (equal(hint, Document{{"$natural", 1}}))
      return collection_plan(search, Direction::kAscending);
    if (equal(hint, Document{{"$natural", -1}})) {
      return collection_plan(search, Direction::kDescending);
    }
    fail(ErrorCode::kBadValue, "$natural must stand alone, and be 1 or -1");
  }
  const Index* hinted = nullptr;
  for (const Index& index : collection.indexes) {
    if (!index.ready || index.hidden ||
        !(equal(hint, index.name) || equal(hint, index.key_pattern())))
      continue;
    if (hinted != nullptr) {
      fail(ErrorCode::kIndexNotFound, "the hint {} fits several indexes; give a name",
           describe(hint));
    }
    hinted = &index;
  }
  if (hinted == nullptr) {
    fail(ErrorCode::kBadValue, "hint provided does not correspond to an existing index");
  }
  return bound_index(*hinted, search, field_bounds(*hinted, 0, search.filter)).plan;
}

}  // namespace

bool IndexAccess::is_one_key() const {
  return bounds.size() == index->fields.size() &&
         std::ranges::all_of(bounds, &IntervalSet::is_point);
}

bool has_hint(Value hint) {
  return !hint.is_nullish() && !(hint.is_document() && hint.as_document().empty());
}

std::vector<Plan> candidate_plans(const Collection& collection, const RecordSearch& search,
                                  std::vector<Plan>* rejected) {
  std::vector<Plan> plans;
  if (has_hint(search.hint)) {
    plans.push_back(hinted_plan(collection, search));
    return plans;
  }

  std::vector<Candidate> candidates = index_candidates(collection, search);
  const bool needs_no_union = !candidates.empty() && (finds_at_most_one(candidates.front()) ||
                                                      candidates.front().plan.residual.empty());
  // From the back, so that those ahead are still whole.
  for (auto last = candidates.rbegin(); last != candidates.rend(); ++last) {
    const bool beaten = std::any_of(last + 1, candidates.rend(), [&](const Candidate& ahead) {
      return dominates(ahead, *last);
    });
    if (!beaten) plans.insert(plans.begin(), std::move(last->plan));
    if (beaten && rejected != nullptr) rejected->push_back(std::move(last->plan));
  }

  if (!needs_no_union) {
    const std::vector<Filter> conjuncts = search.filter.conjuncts();
    for (std::size_t i = 0; i < conjuncts.size() && plans.size() < kMaxCandidates; ++i) {
      if (auto united = plan_union(collection, search, conjuncts, i)) {
        plans.push_back(std::move(*united));
      }
    }
  }
  if (plans.empty()) plans.push_back(collection_plan(search, Direction::kAscending));
  return plans;
}

}  // namespace ostraca::shard
