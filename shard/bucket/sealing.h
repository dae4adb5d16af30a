#pragma once

#include <span>
#include <vector>

#include "shard/bucket/series.h"
#include "shard/transaction/engine.h"

// Upkeep that no reader can tell from its results. It blocks, and makes no change events.
namespace ostraca::shard {

// Merges the fresh buckets of these series into their sealed ones, and removes the series that are
// empty. Returns those that need another try, since they were in use or had too much for once.
std::vector<SeriesId> seal_series(Engine& engine, const ReadView& view,
                                  std::span<const SeriesId> ids);

// The same for all of a collection's series, as far as one try each gets. It returns once that is
// applied.
std::vector<SeriesId> seal_collection(Engine& engine, const ReadView& view);

}  // namespace ostraca::shard
