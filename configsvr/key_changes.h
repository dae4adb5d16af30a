#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

// The changes of a collection's key that move no document.
namespace ostraca::configsvr {

extern const OperationKind kRefineShardKey;
extern const OperationKind kShardInPlace;

Document refine_shard_key(Runner& runner, const Arguments& args);
// shardCollection, for an unsplittable collection: its chunk stays where it is.
void shard_in_place(Runner& runner, Runner::Turn turn, const CollectionEntry& collection,
                    const Arguments& args);

}  // namespace ostraca::configsvr
