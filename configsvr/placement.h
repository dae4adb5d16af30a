#pragma once

#include <span>

#include "configsvr/operation.h"
#include "shard/migration/copy_messages.h"

// What the operations on sharded collections share.
namespace ostraca::configsvr {

using cluster::kMaxBoundBytes;
using ShardNames = std::vector<std::string>;

ShardNames shards_of(const CollectionEntry& collection);
// The database's primary shard, and then the collection's others, if it has any.
ShardNames shards_with(const CatalogView& view, const Namespace& ns);
// Empty if the collection does not list the shard.
std::optional<ClusterTime> version_on(const CollectionEntry& collection, std::string_view shard);
ShardNames members_of_zone(std::span<const ShardEntry> shards, std::string_view zone);
void add_missing(ShardNames& shards, const ShardNames& more);
Array encode_names(const ShardNames& names);
ShardNames decode_names(DocumentView details, std::string_view field);

// Lists these shards, with this version.
void raise_versions(CollectionEntry& collection, const ShardNames& shards, ClusterTime version);
// Writes a chunk under a lastmod of its own, which the collection's entry takes over.
void put_chunk(CatalogEdit& edit, CollectionEntry& collection, ChunkEntry chunk);

// Of a sharded collection, from one of its shards.
shard::Definition fetch_definition(Cluster& cluster, const Namespace& ns, std::string_view shard);
// Throws if the shard has a collection of this name that a direct connection made.
void refuse_stray_collection(Cluster& cluster, const Namespace& ns, std::string_view shard,
                             const std::optional<Uuid>& expected);

// `base`, with what the catalog says of one shard's part of a collection.
shard::SetCollectionPlacement placement_on(Cluster& cluster, const CatalogView& view,
                                           const CollectionEntry& collection,
                                           std::string_view shard,
                                           shard::SetCollectionPlacement base = {});
// Tells these shards, side by side, what the catalog says of their parts of a sharded collection.
// `base` names the collection and has whatever else they are to be told.
void publish_placement(Cluster& cluster, const ShardNames& shards,
                       const shard::SetCollectionPlacement& base);

// For a name that need not be in config.collections, and for shards that it need not list. Those
// are told only the version, which ends their freeze.
void renew_placement(CatalogEdit& edit, const CatalogView& view, const Namespace& ns,
                     ClusterTime version);
shard::SetCollectionPlacement placement_of_name(Cluster& cluster, const CatalogView& view,
                                                const Namespace& ns, std::string_view shard,
                                                ClusterTime version);
void publish_name(Cluster& cluster, const Namespace& ns, const ShardNames& shards,
                  ClusterTime version);

template <class Message>
void ask_each(Cluster& cluster, std::span<const std::string> shards, const Message& message) {
  net::run_concurrently(shards.size(), [&](std::size_t i) { cluster.ask(shards[i], message); });
}

// Throws Error(NamespaceNotFound) if the shard has no such collection.
shard::TakeInventory::Item inspect(Cluster& cluster, const Namespace& ns, std::string_view shard);

// A bound of the first fields of a key, as one of the whole key: with MinKey in the others, or
// MaxKey if it was the greatest. Throws Error(BadValue) if it has other fields.
Document extend_bound(const cluster::ShardKey& key, DocumentView bound);
// The session and the other generic fields belong to the request, not in the catalog.
Document own_fields(DocumentView command);

}  // namespace ostraca::configsvr
