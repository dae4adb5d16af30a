#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proto/function_ref.h"
#include "server/cluster/chunk_map.h"
#include "server/cluster/config_messages.h"
#include "server/cluster/shard_key.h"

namespace ostraca::cluster {

class ReplicaSetClient;

// Where a request goes, and the Route::version that it carries there.
struct Target {
  ReplicaSetClient* shard = nullptr;
  std::optional<ClusterTime> version;

  bool operator==(const Target&) const = default;
};

// The placement of one collection, at one time. Immutable.
class RoutingTable {
 public:
  // For the unsharded collections of a database.
  explicit RoutingTable(Target only) : targets_{only} {}
  // For a sharded one. `chunks` are those that changed since `previous`, oldest first, or all of
  // them if that is null or of another collection.
  RoutingTable(const CollectionEntry& entry, std::span<const ChunkEntry> chunks,
               const RoutingTable* previous,
               FunctionRef<ReplicaSetClient*(std::string_view)> find_shard);

  const ShardKey* key() const { return key_ ? &*key_ : nullptr; }  // Null if it is not sharded.
  // Empty unless it is in config.collections: sharded, or placed apart from its database.
  std::optional<Uuid> uuid() const { return uuid_; }
  // The default. Null for the simple one, and if it is not sharded: then only its shard knows.
  const Collator* collator() const { return collator_; }
  ClusterTime lastmod() const { return lastmod_; }

  // Every shard that has the collection, even with no chunk.
  std::span<const Target> targets() const { return targets_; }
  // One that owns a part of it.
  const Target& any_owner() const { return owner_of(kLeastKey); }
  const Target& owner_of(std::string_view key) const {
    return targets_[key_ ? chunks_.owner_of(key) : 0];
  }
  KeyRanges owned_by(const Target& target) const;

  // Never empty: a request that can match nothing is still checked by one shard.
  std::vector<Target> owners_of(const KeyRanges& keys) const;
  // The same for the documents that can match. `collator` is the filter's.
  std::vector<Target> owners_of(const query::Filter& filter, const Collator* collator) const;

 private:
  std::vector<Target> targets_;
  std::optional<ShardKey> key_;
  std::optional<Uuid> uuid_;
  ClusterTime lastmod_;
  const Collator* collator_ = nullptr;
  ChunkMap chunks_;
};

}  // namespace ostraca::cluster
