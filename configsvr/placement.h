#pragma once

#include <span>

#include "configsvr/operation.h"
#include "shard/migration/messages.h"

// What the operations on sharded collections share.
namespace ostraca::configsvr {

using ShardNames = std::vector<std::string>;

ShardNames shards_of(const CollectionEntry& collection);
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
shard::SetCollectionPlacement placement_on(const CatalogView& view,
                                           const CollectionEntry& collection,
                                           std::string_view shard,
                                           shard::SetCollectionPlacement base = {});
// Tells these shards, side by side, what the catalog says of their parts of a sharded collection.
// `base` names the collection and has whatever else they are to be told.
void publish_placement(Cluster& cluster, const ShardNames& shards,
                       const shard::SetCollectionPlacement& base);

}  // namespace ostraca::configsvr
