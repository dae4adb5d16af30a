#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/cluster/key_ranges.h"

namespace ostraca::cluster {

// Which shard owns each key. Neighbouring chunks of one shard are held as one. Immutable.
// An *owner* is a position in the list of shards that the map was made with.
class ChunkMap {
 public:
  struct Chunk {
    KeyRange range;
    std::string shard;
  };

  ChunkMap() = default;  // Only as `previous`.
  // Lays `changes` over `previous`, in order. Throws Error(ProtocolError) if a key is left with no
  // owner, or with one that is not in `shards`.
  ChunkMap(std::vector<std::string> shards, const ChunkMap& previous,
           std::span<const Chunk> changes);

  std::size_t owner_of(std::string_view key) const { return spans_[find(key)].owner; }
  // Ascending, each once.
  std::vector<std::size_t> owners_of(const KeyRanges& keys) const;
  KeyRanges owned_by(std::size_t owner) const;

 private:
  // It ends where the next begins.
  struct Span {
    std::string min;
    std::size_t owner = 0;
  };

  std::size_t find(std::string_view key) const;

  std::vector<std::string> shards_;
  std::vector<Span> spans_;
  std::size_t owner_count_ = 0;  // Of the shards that own anything.
};

}  // namespace ostraca::cluster
