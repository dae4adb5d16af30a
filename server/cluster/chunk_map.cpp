#include "server/cluster/chunk_map.h"

#include <algorithm>
#include <map>

#include "proto/error.h"

namespace ostraca::cluster {

ChunkMap::ChunkMap(std::vector<std::string> shards, const ChunkMap& previous,
                   std::span<const Chunk> changes)
    : shards_(std::move(shards)) {
  // The shard from each key on; an empty name means none.
  std::map<std::string_view, std::string_view> from{{kLeastKey, {}}};
  for (const Span& span : previous.spans_) from[span.min] = previous.shards_[span.owner];
  for (const auto& [range, shard] : changes) {
    if (range.empty()) fail(ErrorCode::kProtocolError, "The catalog holds an empty chunk");
    const auto beyond = from.upper_bound(range.max);
    const std::string_view next_shard = std::prev(beyond)->second;
    from.erase(from.lower_bound(range.min), beyond);
    from[range.min] = shard;
    if (range.max != kKeyLimit) from[range.max] = next_shard;
  }

  std::vector<bool> owns(shards_.size());
  for (const auto& [min, shard] : from) {
    const auto found = std::find(shards_.begin(), shards_.end(), shard);
    if (found == shards_.end()) {
      fail(ErrorCode::kProtocolError, "The catalog leaves some shard keys with no known owner");
    }
    const auto owner = static_cast<std::size_t>(found - shards_.begin());
    if (spans_.empty() || spans_.back().owner != owner) spans_.push_back({std::string(min), owner});
    owns[owner] = true;
  }
  owner_count_ = static_cast<std::size_t>(std::count(owns.begin(), owns.end(), true));
}

std::size_t ChunkMap::find(std::string_view key) const {
  const auto beyond = std::partition_point(spans_.begin(), spans_.end(),
                                           [key](const Span& span) { return span.min <= key; });
  return static_cast<std::size_t>(beyond - spans_.begin()) - 1;
}

std::vector<std::size_t> ChunkMap::owners_of(const KeyRanges& keys) const {
  std::vector<std::size_t> owners;
  owners.reserve(owner_count_);
  for (const KeyRange& range : keys.ranges()) {
    for (std::size_t i = find(range.min); i < spans_.size() && spans_[i].min < range.max; ++i) {
      const auto place = std::lower_bound(owners.begin(), owners.end(), spans_[i].owner);
      if (place == owners.end() || *place != spans_[i].owner) owners.insert(place, spans_[i].owner);
      if (owners.size() == owner_count_) return owners;
    }
  }
  return owners;
}

KeyRanges ChunkMap::owned_by(std::size_t owner) const {
  KeyRanges owned;
  for (std::size_t i = 0; i < spans_.size(); ++i) {
    if (spans_[i].owner != owner) continue;
    const std::string_view max = i + 1 < spans_.size() ? spans_[i + 1].min : kKeyLimit;
    owned.add(KeyRange{spans_[i].min, std::string(max)});
  }
  return owned;
}

}  // namespace ostraca::cluster
