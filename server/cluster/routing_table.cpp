#include "server/cluster/routing_table.h"

#include <algorithm>

#include "server/query/collation.h"
#include "server/query/match/filter.h"

namespace ostraca::cluster {

RoutingTable::RoutingTable(const CollectionEntry& entry, std::span<const ChunkEntry> chunks,
                           const RoutingTable* previous,
                           FunctionRef<ReplicaSetClient*(std::string_view)> find_shard)
    : key_(ShardKey(entry.key)),
      uuid_(entry.uuid),
      lastmod_(entry.lastmod),
      collator_(query::parse_collation(entry.default_collation)) {
  std::vector<std::string> names;
  for (const auto& [shard, version] : entry.shard_versions) {
    names.push_back(shard);
    targets_.push_back({find_shard(shard), version});
  }
  std::vector<ChunkMap::Chunk> changes;
  changes.reserve(chunks.size());
  for (const ChunkEntry& chunk : chunks) {
    changes.push_back({key_->range_of(chunk.min, chunk.max), chunk.shard});
  }
  const ChunkMap none;
  const bool continues = previous != nullptr && previous->uuid_ == uuid_;
  chunks_ = ChunkMap(names, continues ? previous->chunks_ : none, changes);
  if (!entry.unsplittable) return;
  const Target only = any_owner();
  targets_ = {only};
  key_.reset();
}

KeyRanges RoutingTable::owned_by(const Target& target) const {
  if (!key_) return KeyRanges::all();
  const auto found = std::find(targets_.begin(), targets_.end(), target);
  return chunks_.owned_by(static_cast<std::size_t>(found - targets_.begin()));
}

std::vector<Target> RoutingTable::owners_of(const KeyRanges& keys) const {
  if (!key_ || keys.empty()) return {any_owner()};
  std::vector<Target> owners;
  for (const std::size_t owner : chunks_.owners_of(keys)) owners.push_back(targets_[owner]);
  return owners;
}

std::vector<Target> RoutingTable::owners_of(const query::Filter& filter,
                                            const Collator* collator) const {
  if (!key_) return targets_;
  if (filter.empty()) return owners_of(KeyRanges::all());
  if (const std::optional<std::string> key = key_->exact_key(filter, collator)) {
    return {owner_of(*key)};
  }
  return owners_of(key_->ranges_for(filter));
}

}  // namespace ostraca::cluster
