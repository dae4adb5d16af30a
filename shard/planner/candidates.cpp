#include <algorithm>
#include <tuple>

#include "proto/error.h"
#include "server/query/match/conjunction.h"
#include "shard/catalog/wildcard.h"
#include "shard/planner/access_path.h"
#include "shard/planner/candidate.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using Indexes = std::span<const Index>;

// Past this many, no further $or is looked at.
constexpr std::size_t kMaxCandidates = 8;
constexpr std::size_t kMaxUnionsTried = 64;
// Up to this many, each branch of an $or is planned together with the rest of the filter.
constexpr std::size_t kMaxNarrowedBranches = 20;

bool finds_at_most_one(const Candidate& candidate) {
  return candidate.plan.kind == Plan::Kind::kNothing ||
         (candidate.index().unique && candidate.plan.indexes.size() == 1 &&
          candidate.access().is_one_key());
}

// The most promising first.
std::vector<Candidate> index_candidates(Indexes indexes, const RecordSearch& search) {
  std::vector<Candidate> candidates;
  for (const Index& index : indexes) {
    if (is_usable(index, search.filter)) add_candidates(index, search, candidates);
  }
  std::ranges::sort(candidates, std::greater(), [](const Candidate& candidate) {
    const Plan& plan = candidate.plan;
    return std::tuple(finds_at_most_one(candidate), candidate.seek_fields, candidate.point_fields,
                      plan.sorted, plan.skips_repeats(), plan.covered, plan.residual.empty(),
                      -std::ssize(candidate.index().fields),
                      ~static_cast<std::uint32_t>(candidate.index().table));
  });
  return candidates;
}

// Whatever the data, `better` reads no more: it narrows by every field that `other` has bounds on.
bool dominates(const Candidate& better, const Candidate& other) {
  if (finds_at_most_one(better)) return true;
  if (other.plan.sorted && !better.plan.sorted) return false;
  if (other.plan.skips_repeats() && !better.plan.skips_repeats()) return false;
  if (other.plan.covered && !better.plan.covered) return false;
  // It may hold far fewer documents.
  if (other.index().partial_filter) return false;
  const auto narrowing = std::span(better.index().paths).first(better.seek_fields);
  for (std::size_t field = 0; field < other.index().fields.size(); ++field) {
    if (has_bit(other.bounded_fields, field) &&
        std::ranges::find(narrowing, other.index().paths[field]) == narrowing.end()) {
      return false;
    }
  }
  return true;
}

// For each branch of an $or, the candidates that narrow it.
class Union {
 public:
  Union(Indexes indexes, const RecordSearch& search, const std::vector<Filter>& conjuncts,
        std::size_t chosen)
      : search_(search) {
    const std::vector<Filter> branches = conjuncts[chosen].alternatives();
    std::vector<Filter> others = conjuncts;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(chosen));
    rest_ = query::conjunction(others);
    const Filter shared = branches.size() <= kMaxNarrowedBranches ? rest_ : Filter();
    if (!shared.empty()) rest_ = {};
    for (const Filter& branch : branches) {
      std::vector<Candidate>& candidates = branches_.emplace_back(
          index_candidates(indexes, {.filter = query::conjunction(branch, shared),
                                     .sort = search.sort,
                                     .collator = search.collator}));
      std::erase_if(candidates, [](const Candidate& one) { return one.bounded_fields == 0; });
      if (candidates.empty()) break;
    }
  }

  // Nothing unless every branch has an index, which if `sorted` must have the search's order.
  std::optional<Plan> plan(bool sorted) const {
    if (branches_.empty()) return std::nullopt;
    Plan united{.kind = Plan::Kind::kIndexes, .residual = rest_, .sorted = sorted};
    for (const std::vector<Candidate>& candidates : branches_) {
      const auto best = std::ranges::find_if(
          candidates, [sorted](const Candidate& one) { return !sorted || one.plan.sorted; });
      if (best == candidates.end()) return std::nullopt;
      if (best->plan.kind == Plan::Kind::kNothing) continue;
      if (!best->plan.residual.empty()) united.residual = search_.filter;
      std::ranges::copy(best->plan.indexes, std::back_inserter(united.indexes));
    }
    if (united.indexes.empty()) return Plan{.kind = Plan::Kind::kNothing, .sorted = true};
    if (sorted) united.merge_order = search_.sort;
    if (united.merge_order != nullptr && united.indexes.size() > kMaxMergedScans)
      return std::nullopt;
    arrange_coverage(united, search_);
    return united;
  }

 private:
  const RecordSearch& search_;
  Filter rest_;  // What the branches' plans have not been asked to check.
  std::vector<std::vector<Candidate>> branches_;
};

void add_union_plans(Indexes indexes, const RecordSearch& search, std::vector<Plan>& plans) {
  const std::vector<Filter> conjuncts = search.filter.conjuncts();
  std::size_t tried = 0;
  for (std::size_t i = 0; i < conjuncts.size() && plans.size() < kMaxCandidates; ++i) {
    if (conjuncts[i].alternatives().empty()) continue;
    // Each attempt copies the rest of the filter.
    if (++tried > kMaxUnionsTried) return;
    const Union branches(indexes, search, conjuncts, i);
    if (auto sorted = branches.plan(true)) plans.push_back(std::move(*sorted));
    if (search.sort == nullptr) continue;
    if (auto unsorted = branches.plan(false)) plans.push_back(std::move(*unsorted));
  }
}

std::vector<Plan> index_plans(Indexes indexes, const RecordSearch& search,
                              std::vector<Plan>* rejected) {
  std::vector<Plan> plans;
  std::vector<Candidate> candidates = index_candidates(indexes, search);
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

  if (!needs_no_union) add_union_plans(indexes, search, plans);
  return plans;
}

Plan collection_plan(const RecordSearch& search, Direction direction) {
  return {.direction = direction, .residual = search.filter, .sorted = search.sort == nullptr};
}

// A hint is obeyed even if the index lacks some of the matches.
Plan hinted_plan(const Collection& collection, const RecordSearch& search) {
  const Index* index = hinted_index(collection, search.hint);
  if (index == nullptr) {
    const bool forward = equal(search.hint.as_document().front().value, 1);
    return collection_plan(search, forward ? Direction::kAscending : Direction::kDescending);
  }
  if (wildcard_of(*index) == nullptr) return bound_index(*index, search).plan;
  std::vector<Plan> plans = index_plans({index, 1}, search, nullptr);
  if (plans.empty()) {
    fail(ErrorCode::kNoQueryExecutionPlans, "the wildcard index {} cannot serve this filter",
         index->name);
  }
  return std::move(plans.front());
}

}  // namespace

bool IndexAccess::is_one_key() const {
  return bounds.size() == index->fields.size() &&
         std::ranges::all_of(bounds, &query::IntervalSet::is_point);
}

std::vector<Plan> candidate_plans(const Collection& collection, const RecordSearch& search,
                                  std::vector<Plan>* rejected) {
  std::vector<Plan> plans;
  if (search.has_key_range()) {
    plans.push_back(key_range_plan(collection, search));
  } else if (has_hint(search.hint)) {
    plans.push_back(hinted_plan(collection, search));
  } else {
    plans = index_plans(collection.indexes, search, rejected);
  }
  if (plans.empty()) plans.push_back(collection_plan(search, Direction::kAscending));
  return plans;
}

}  // namespace ostraca::shard
