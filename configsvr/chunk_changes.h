#pragma once

#include <cstdint>
#include <string>

#include "configsvr/runner.h"

// The operations that cut, merge and move chunks, for commands and for the balancer. Each function
// needs the collection's turn, and an entry that was read during it.
namespace ostraca::configsvr {

extern const OperationKind kSplit;
extern const OperationKind kMerge;
extern const OperationKind kFlagJumbo;
extern const OperationKind kMove;

// One step of the catalog replaces no more.
inline constexpr std::size_t kMaxChunksPerChange = 1024;

struct Bounds {
  Document min;
  Document max;
};

struct RangeMove {
  Bounds range;  // All on the donor.
  std::string from;
  std::string to;
  std::string reason;  // The balancer's, for config.changelog.
};

// The chunks that overlap a range, in order.
std::vector<ChunkEntry> chunks_within(const CatalogView& view, const Uuid& collection,
                                      const Bounds& range);

// Makes one chunk of a range of one shard, where it is. The kind says why.
void recut(Runner& runner, Runner::Turn turn, const OperationKind& kind, const Bounds& range,
           bool jumbo = false);
// Makes one chunk of it on another shard, which was not draining at some time during the turn.
// A turn for only those two shards will do.
void move_range(Runner& runner, Runner::Turn turn, const CollectionEntry& collection,
                const RangeMove& move);

// Takes its own turns. It merges the runs of neighbours on one shard and in one zone, except jumbo
// chunks, and gives how many chunks went into them.
struct MergeScope {
  std::string shard;  // Empty for all.
  ClusterTime unchanged_since = ClusterTime::max();
  std::int64_t max_chunks = INT64_MAX;
};
std::int64_t merge_neighbours(Runner& runner, const Namespace& ns, const MergeScope& scope);

}  // namespace ostraca::configsvr
