#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/cluster/key_ranges.h"

namespace ostraca::cluster {

// Which shard owns each key. Neighbouring chunks of one shard are held as one. Immutable, and made
// of pages, so that it shares with its predecessor all but those that a change touches.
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
  ChunkMap(const std::vector<std::string>& shards, const ChunkMap& previous,
           std::span<const Chunk> changes);

  std::size_t owner_of(std::string_view key) const { return slots_[at(find(key)).slot].owner; }
  // Ascending, each once.
  std::vector<std::size_t> owners_of(const KeyRanges& keys) const;
  KeyRanges owned_by(std::size_t owner) const;

 private:
  // A shard that some version of the map has named. Spans refer to these and not to owners, whose
  // numbers change when a shard leaves the list.
  struct Slot {
    std::string shard;
    std::size_t spans = 0;
    std::size_t owner = 0;
  };
  // It ends where the next begins.
  struct Span {
    std::string min;
    std::size_t slot = 0;
  };
  using Page = std::vector<Span>;  // Never empty.
  struct Place {
    std::size_t page = 0;
    std::size_t span = 0;
  };

  Place find(std::string_view key) const;
  const Span& at(Place place) const { return (*pages_[place.page])[place.span]; }
  bool advance(Place& place) const;  // False after the last span.

  std::size_t slot_of(const std::string& shard);
  void lay(const KeyRange& range, std::size_t slot);
  Page& gather(std::size_t first, std::size_t last);
  void divide(std::size_t page);

  std::vector<Slot> slots_;
  std::vector<std::shared_ptr<Page>> pages_;
  std::size_t owner_count_ = 0;  // Of the shards that own anything.
};

}  // namespace ostraca::cluster
