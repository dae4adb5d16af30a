#pragma once

#include <cstdint>
#include <vector>

#include "configsvr/zones.h"

namespace ostraca::configsvr {

inline constexpr std::int64_t kMaxInitialChunks = 8192;

// Where the chunk `position` of `count` begins, if they share the hashes evenly. The fields before
// the hashed one are those of `min`.
Document hashed_bound(const cluster::ShardKey& key, DocumentView min, std::int64_t position,
                      std::int64_t count);

struct FirstChunks {
  std::vector<ShardEntry> shards;  // Those that may get one. The first is the default.
  std::int64_t wanted = 0;         // numInitialChunks, if the client gave it.
  bool presplit_zones = false;
};

// How a collection that starts empty is cut and placed. The chunks have bounds and shards only.
// Throws Error(InvalidOptions) or Error(BadValue) if the zones do not suit the key or the options.
std::vector<ChunkEntry> plan_first_chunks(const cluster::ShardKey& key, const ZoneRanges& zones,
                                          const FirstChunks& options);

}  // namespace ostraca::configsvr
