#pragma once

#include "server/cluster/key_ranges.h"
#include "shard/planner/records.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Calls `visit` with streams that together give once each document of a sharded collection whose
// shard key is in the ranges. `index` is the collection's, from find_shard_key_index().
void search_key_ranges(const ReadView& view, const Index& index, const cluster::KeyRanges& ranges,
                       FunctionRef<void(RecordStream)> visit);

}  // namespace ostraca::shard
