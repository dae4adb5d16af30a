#pragma once

#include "configsvr/runner.h"
#include "server/cluster/shard_key.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kShardCollection;

inline constexpr std::int64_t kMaxInitialChunks = 8192;

// Where the chunk `position` of `count` begins, if they share the hashes of the first field evenly.
Document initial_bound(const cluster::ShardKey& key, std::int64_t position, std::int64_t count);
// The fields unique and collation, of a command that sets a key.
void check_key_options(const Arguments& args, const cluster::ShardKey& key);

Document shard_collection(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
