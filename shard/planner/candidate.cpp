#include "shard/planner/candidate.h"

#include <algorithm>

#include "server/query/match/implication.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/catalog/wildcard.h"
#include "shard/index/entries.h"
#include "shard/planner/access_path.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using query::Interval;
using query::IntervalSet;

IntervalSet hashes_of(const IntervalSet& values, const Collator* collator) {
  if (!values.only_points()) return IntervalSet::all();
  std::vector<std::int64_t> hashes;
  for (const Interval& point : values.intervals()) {
    hashes.push_back(hash_key(point.low().value, collator));
  }
  std::ranges::sort(hashes);  // Far cheaper than sorting their intervals.
  std::vector<Interval> points;
  points.reserve(hashes.size());
  for (const std::int64_t hash : hashes) points.push_back(Interval::point(hash));
  return IntervalSet(std::move(points));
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

// What every document in a partial index passes need not be checked again.
Filter left_to_check(const Index& index, const Filter& filter) {
  if (!index.partial_filter) return filter;
  const std::vector<Filter> conjuncts = filter.conjuncts();
  if (conjuncts.size() > query::kMaxKeyFields) return filter;
  Filter left;
  for (const Filter& conjunct : conjuncts) {
    if (!query::implies(*index.partial_filter, conjunct)) left = query::conjunction(left, conjunct);
  }
  return left;
}

}  // namespace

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

Candidate bound_index(const Index& index, const RecordSearch& search,
                      FunctionRef<query::Bounds(std::size_t)> bounds_of) {
  Candidate candidate{.plan = {.kind = Plan::Kind::kIndexes, .residual = search.filter}};
  Plan& plan = candidate.plan;
  IndexAccess& access = plan.indexes.emplace_back(IndexAccess{.index = &index});
  for (std::size_t field = 0; field < index.fields.size(); ++field) {
    if (plan.residual.empty()) break;
    if (shares_array(index, field, candidate.bounded_fields)) continue;
    query::Bounds bounds = bounds_of(field);
    if (bounds.keys.is_all()) continue;
    if (bounds.keys.empty()) plan.kind = Plan::Kind::kNothing;
    if (bounds.exact) plan.residual = query::without_path(plan.residual, index.paths[field]);
    if (field == candidate.point_fields) {
      ++candidate.seek_fields;
      if (bounds.keys.only_points()) ++candidate.point_fields;
    }
    candidate.bounded_fields |= std::uint32_t{1} << field;
    while (access.bounds.size() < field) access.bounds.push_back(IntervalSet::all());
    access.bounds.push_back(std::move(bounds.keys));
  }
  plan.residual = left_to_check(index, plan.residual);
  plan.sorted = search.sort == nullptr || plan.kind == Plan::Kind::kNothing;
  if (!plan.sorted) arrange_order(plan, search);
  arrange_coverage(plan, search);
  return candidate;
}

Candidate bound_index(const Index& index, const RecordSearch& search) {
  return bound_index(index, search,
                     [&](std::size_t field) { return field_bounds(index, field, search.filter); });
}

void add_candidates(const Index& index, const RecordSearch& search, std::vector<Candidate>& out) {
  if (index.key_maker && wildcard_of(index) != nullptr) {
    return add_wildcard_candidates(index, search, out);
  }
  query::Bounds leading = field_bounds(index, 0, search.filter);
  const bool narrows = !leading.keys.is_all() ||
                       (index.sparse && query::requires_field(search.filter, index.paths[0]));
  const bool may_sort = search.sort != nullptr && search.sort->paths()[0] == index.paths[0];
  const bool may_skip = std::ranges::count(search.distinct_paths, index.paths[0].dotted()) != 0;
  if (!narrows && !may_sort && !may_skip) return;
  Candidate candidate = bound_index(index, search, [&](std::size_t field) {
    return field == 0 ? std::move(leading) : field_bounds(index, field, search.filter);
  });
  const Plan& plan = candidate.plan;
  const bool helps = narrows || (may_sort && plan.sorted) || (plan.covered && plan.skips_repeats());
  if (helps && holds_every_match(candidate, search.filter)) out.push_back(std::move(candidate));
}

}  // namespace ostraca::shard
