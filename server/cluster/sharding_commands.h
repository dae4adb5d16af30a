#pragma once

#include "server/commands/command.h"

namespace ostraca::cluster {

enum class ShardingCommand {
  kAddShard,
  kListShards,
  kEnableSharding,
  kShardCollection,
  kReshardCollection,
  kUnshardCollection,
  kMoveCollection,
  kAbortReshardCollection,
  kAbortUnshardCollection,
  kAbortMoveCollection,
  kCommitReshardCollection,
  kMovePrimary,
  kRefineCollectionShardKey,
  kSplit,
  kMoveChunk,
  kMoveRange,
  kBalancerStart,
  kBalancerStop,
  kBalancerStatus,
  kBalancerCollectionStatus,
  kConfigureCollectionBalancing,
  kRemoveShard,
  kMergeChunks,
  kMergeAllChunksOnShard,
  kClearJumboFlag,
  kAddShardToZone,
  kRemoveShardFromZone,
  kUpdateZoneKeyRange,
};

// The commands that manage a cluster. A router passes them to the config primary as they came, with
// an empty $route, and after a failover sends all but split again: they must be safe to repeat.
class ShardingService {
 public:
  virtual ~ShardingService() = default;
  // The fields have been checked against the command's row. Returns the reply.
  virtual Document run(ShardingCommand command, Context& context, const Arguments& args) = 0;
};

void add_sharding_commands(CommandTable& table, ShardingService& service);

}  // namespace ostraca::cluster
