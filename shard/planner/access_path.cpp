#include "shard/planner/access_path.h"

#include <algorithm>

#include "server/query/match/implication.h"
#include "shard/catalog/geo_index.h"
#include "shard/catalog/index_kind.h"
#include "shard/catalog/text_index.h"
#include "shard/planner/search_plans.h"

namespace ostraca::shard {
namespace {

constexpr AccessPath kAccessPaths[] = {
    {.kind = kFlatKind, .bounds = cell_bounds},
    {.kind = kSphereKind, .bounds = cell_bounds, .required_plan = near_plan},  // For 2d as well.
    {.kind = kTextKind, .required_plan = text_plan},
};

}  // namespace

const AccessPath* find_access_path(const Index& index) {
  const AccessPath* found = std::ranges::find(kAccessPaths, index.kind->name, &AccessPath::kind);
  return found == std::end(kAccessPaths) ? nullptr : found;
}

std::optional<Plan> required_plan(const Collection& collection, const RecordSearch& search) {
  for (const AccessPath& path : kAccessPaths) {
    if (path.required_plan == nullptr) continue;
    if (std::optional<Plan> plan = path.required_plan(collection, search)) return plan;
  }
  return std::nullopt;
}

bool is_usable(const Index& index, const query::Filter& filter) {
  return index.ready && !index.hidden &&
         (!index.partial_filter || query::implies(filter, *index.partial_filter));
}

}  // namespace ostraca::shard
