#pragma once

#include "shard/transaction/engine.h"

// What a primary does for rollups in the background.
namespace ostraca::shard {

// Builds each rollup that is not ready, beside the writers. A new primary starts such a build over.
void build_rollups(Engine& engine);
// Moves what writers have put in a tally's other slots into its first, so that a group is one row
// again soon after a burst of writers, and none once it is empty. It folds the journals too.
void tidy_rollups(Engine& engine);

// Suspends until the collection has no rollup that is not ready.
void await_rollups(Engine& engine, const Namespace& name);

}  // namespace ostraca::shard
