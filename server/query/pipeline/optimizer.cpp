#include <algorithm>

#include "server/query/join/lookup_stage.h"
#include "server/query/match/conjunction.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/written.h"

namespace ostraca::query {
namespace {

// Each rule gives what replaces two neighbouring stages, or nothing if it does not apply.
using Rule = Stages (*)(const StagePtr& first, const StagePtr& second);

Stages join_matches(const StagePtr& first, const StagePtr& second) {
  const auto* left = stage_as<MatchStage>(first);
  const auto* right = stage_as<MatchStage>(second);
  if (left == nullptr || right == nullptr) return {};
  return {std::make_shared<MatchStage>(conjunction(left->filter(), right->filter()))};
}

bool may_precede(const Filter& filter, const Stage& stage) {
  NeededFields read;
  filter.add_needed_fields(read);
  const auto is_preserved = [&](const std::string& path) { return stage.preserves(path); };
  // One that names no field may read the whole document.
  return !read.paths().empty() && std::ranges::all_of(read.paths(), is_preserved) &&
         !may_be_random(filter.to_document());
}

Stages match_early(const StagePtr& first, const StagePtr& second) {
  const auto* match = stage_as<MatchStage>(second);
  if (match == nullptr) return {};
  std::vector<Filter> before;
  std::vector<Filter> after;
  for (const Filter& part : match->filter().conjuncts()) {
    (may_precede(part, *first) ? before : after).push_back(part);
  }
  if (before.empty()) return {};
  Stages stages{std::make_shared<MatchStage>(conjunction(before)), first};
  if (!after.empty()) stages.push_back(std::make_shared<MatchStage>(conjunction(after)));
  return stages;
}

Stages cut_early(const StagePtr& first, const StagePtr& second) {
  const bool cuts =
      stage_as<LimitStage>(second) != nullptr || stage_as<SkipStage>(second) != nullptr;
  if (!cuts || !first->is_one_to_one()) return {};
  return {second, first};
}

Stages absorb_limit(const StagePtr& first, const StagePtr& second) {
  const auto* limit = stage_as<LimitStage>(second);
  if (limit == nullptr) return {};
  const std::int64_t count = limit->count();
  if (const auto* earlier = stage_as<LimitStage>(first)) {
    return {earlier->count() < count ? first : second};
  }
  if (const auto* sort = stage_as<SortStage>(first)) {
    const std::int64_t least = std::min(count, sort->limit().value_or(count));
    return {std::make_shared<SortStage>(sort->pattern(), least)};
  }
  const auto* skip = stage_as<SkipStage>(first);
  std::int64_t total = 0;
  if (skip == nullptr || __builtin_add_overflow(skip->count(), count, &total)) return {};
  return {std::make_shared<LimitStage>(total), first};
}

constexpr Rule kRules[] = {join_matches, match_early, cut_early, absorb_limit, unwind_in_lookup};

}  // namespace

// Every rule removes a stage or moves a filter, skip or limit towards the front, so this ends.
void optimize(Stages& stages, const Environment& environment) {
  std::size_t index = 0;
  while (index + 1 < stages.size()) {
    Stages replacement;
    for (const Rule rule : kRules) {
      if (replacement.empty()) replacement = rule(stages[index], stages[index + 1]);
    }
    if (replacement.empty()) {
      ++index;
      continue;
    }
    const auto pair = stages.begin() + static_cast<std::ptrdiff_t>(index);
    stages.insert(stages.erase(pair, pair + 2), replacement.begin(), replacement.end());
    if (index > 0) --index;
    environment.cooperate();
  }
}

}  // namespace ostraca::query
