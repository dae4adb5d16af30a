#pragma once

#include <cstdint>

#include "configsvr/chunk_lists.h"

namespace ostraca::configsvr {

inline constexpr std::int64_t kMaxCells = 200;

// Adds what a cluster::MapChunks reply says of the chunks, for those from the position `first` up
// to `end`. Its size does not grow with their number.
void add_chunk_cells(Builder& out, const ChunkList& chunks, std::int64_t first, std::int64_t end,
                     bool with_bounds);

}  // namespace ostraca::configsvr
