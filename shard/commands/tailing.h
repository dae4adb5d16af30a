#pragma once

#include "server/commands/feed.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Serves the scan of a tailable find: a capped collection's records in the order of insertion, and
// then those that come later. Null if the collection is absent or empty, when there is no record to
// go on from. Throws Error(BadValue) if it is not capped.
std::unique_ptr<Feed> tail_collection(Engine& engine, const ReadView& view,
                                      const query::ScanRequest& request);

}  // namespace ostraca::shard
