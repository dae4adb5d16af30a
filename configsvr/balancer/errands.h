#pragma once

#include <span>
#include <vector>

#include "configsvr/balancer/plan.h"
#include "configsvr/chunk_changes.h"
#include "shard/migration/load_messages.h"

namespace ostraca::configsvr {

// A planned move, in the catalog's terms.
struct Errand {
  Namespace ns;
  Uuid uuid;
  Reason reason{};
  RangeMove move;  // Its range is yet to be cut to size.
  std::int64_t max_bytes = 0;
};

// MongoDB's word for it, as a firstComplianceViolation.
std::string_view name_of(Reason reason);

// Plans for one collection. `loads` and `busy` go by `shards`; a null load is that of a tiny part.
std::vector<Errand> plan_errands(Cluster& cluster, const CatalogView& view,
                                 const CollectionEntry& collection,
                                 std::span<const ShardEntry> shards,
                                 std::span<const shard::CollectionLoad* const> loads,
                                 std::vector<bool>& busy);

// Cuts the range to size and moves it, or flags it as jumbo. False if it did neither: the
// collection is busy or has changed, or a hot range is too large.
bool run_errand(Runner& runner, const Errand& errand);

// Clears the flag of a jumbo chunk that has shrunk or can now be cut, unless its collection is
// busy.
void review_jumbo(Runner& runner, const Namespace& ns, const ChunkEntry& chunk);

}  // namespace ostraca::configsvr
