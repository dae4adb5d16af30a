// Choosing among plans by running them side by side for a moment.
#include <algorithm>

#include "server/net/task.h"
#include "server/query/collation.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/access_path.h"
#include "shard/planner/scan.h"
#include "shard/planner/series_scan.h"

namespace ostraca::shard {
namespace {

constexpr int kRaceSteps = 1000;
constexpr int kSampleSteps = 100;
constexpr int kStepsPerTurn = 8;
// What it is worth to a plan in a sample that it spares a blocking sort.
constexpr int kSortedWeight = 4;

struct Contestant {
  std::unique_ptr<Scan> scan;
  bool stops_at_limit = false;
  std::int64_t found = 0;

  void take_steps(int count) {
    for (int i = 0; i < count && !scan->done(); ++i) found += scan->advance() ? 1 : 0;
    net::cooperate();
  }
};

// The first plan to end. One that cannot stop early costs as much as it has keys, so it need not
// fetch documents to show that.
std::optional<std::size_t> race(ScanContext& context, const std::vector<Plan>& plans,
                                std::optional<std::int64_t> limit) {
  std::vector<Contestant> contestants;
  for (Plan plan : plans) {
    const bool stops_at_limit = limit && plan.sorted;
    if (!stops_at_limit && !plan.skips_repeats()) {
      plan.residual = {};
      for (IndexAccess& access : plan.indexes) access.key_filter = {};
    }
    contestants.push_back({start_plan(context, std::move(plan), {}, false), stops_at_limit});
  }
  for (int steps = 0; steps < kRaceSteps; steps += kStepsPerTurn) {
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      Contestant& contestant = contestants[i];
      contestant.take_steps(kStepsPerTurn);
      if (contestant.scan->done()) return i;
      if (contestant.stops_at_limit && contestant.found >= *limit) return i;
    }
  }
  return std::nullopt;
}

// The plan whose first keys lead to the most matches.
std::size_t sample(ScanContext& context, const std::vector<Plan>& plans) {
  std::vector<std::int64_t> scores;
  for (const Plan& plan : plans) {
    Contestant contestant{start_plan(context, plan, {}, false)};
    contestant.take_steps(kSampleSteps);
    scores.push_back(contestant.found * (plan.sorted ? kSortedWeight : 1));
  }
  return std::ranges::max_element(scores) - scores.begin();
}

Plan best_plan(const Snapshot& snapshot, const Collection& collection, const RecordSearch& search,
               std::vector<Plan>* rejected) {
  if (collection.series) return plan_series(snapshot, collection, search);
  if (std::optional<Plan> required = required_plan(collection, search)) return std::move(*required);
  if (!has_hint(search.hint) && !search.has_key_range()) {
    const Value id = search.filter.equality("_id");
    if (!id.is_missing() &&
        (search.collator == collection.id_index().collator || !query::may_hold_text(id))) {
      return {.kind = Plan::Kind::kId, .id = id, .residual = search.filter, .sorted = true};
    }
    if (search.filter.empty() && search.sort == nullptr && search.distinct_paths.empty())
      return {.sorted = true};
  }

  std::vector<Plan> plans = candidate_plans(collection, search, rejected);
  std::size_t winner = 0;
  if (plans.size() > 1) {
    ScanContext context{snapshot, collection, {}};
    if (search.sort != nullptr) search.sort->add_needed_fields(context.needed);
    const std::optional<std::size_t> first = race(context, plans, search.limit);
    winner = first ? *first : sample(context, plans);
  }
  for (std::size_t i = 0; rejected != nullptr && i < plans.size(); ++i) {
    if (i != winner) rejected->push_back(plans[i]);
  }
  return std::move(plans[winner]);
}

}  // namespace

Plan choose_plan(const Snapshot& snapshot, const Collection& collection, const RecordSearch& search,
                 std::vector<Plan>* rejected) {
  Plan plan = best_plan(snapshot, collection, search, rejected);
  plan.metadata = search.metadata;
  return plan;
}

}  // namespace ostraca::shard
