#include "configsvr/placement.h"

#include <algorithm>

#include "proto/fields.h"
#include "proto/json.h"
#include "server/cluster/shard_key.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardVersion;

cluster::KeyRanges owned_by(const ChunkList& chunks, std::string_view shard) {
  cluster::KeyRanges owned;
  for (auto chunk = chunks.begin(); chunk != chunks.end(); ++chunk) {
    if (chunk->second.shard != shard) continue;
    const auto next = std::next(chunk);
    owned.add(cluster::KeyRange{
        chunk->first, next == chunks.end() ? std::string(cluster::kKeyLimit) : next->first});
  }
  return owned;
}

}  // namespace

ShardNames shards_of(const CollectionEntry& collection) {
  ShardNames names;
  for (const ShardVersion& listed : collection.shard_versions) names.push_back(listed.shard);
  return names;
}

ShardNames shards_with(const CatalogView& view, const Namespace& ns) {
  ShardNames shards{view.require_database(ns.database()).primary};
  if (const auto collection = view.collection(ns)) add_missing(shards, shards_of(*collection));
  return shards;
}

std::optional<ClusterTime> version_on(const CollectionEntry& collection, std::string_view shard) {
  const auto listed = std::ranges::find(collection.shard_versions, shard, &ShardVersion::shard);
  return listed == collection.shard_versions.end() ? std::nullopt : std::optional(listed->version);
}

ShardNames members_of_zone(std::span<const ShardEntry> shards, std::string_view zone) {
  ShardNames members;
  for (const ShardEntry& shard : shards) {
    if (std::ranges::count(shard.zones, zone) != 0) members.push_back(shard.name);
  }
  return members;
}

void add_missing(ShardNames& shards, const ShardNames& more) {
  for (const std::string& shard : more) {
    if (std::ranges::count(shards, shard) == 0) shards.push_back(shard);
  }
}

Array encode_names(const ShardNames& names) {
  Builder out;
  for (const std::string& name : names) out.push(name);
  return out.finish_array();
}

ShardNames decode_names(DocumentView details, std::string_view field) {
  const std::vector<std::string_view> names = Fields(details, "details").strings(field);
  return {names.begin(), names.end()};
}

void raise_versions(CollectionEntry& collection, const ShardNames& shards, ClusterTime version) {
  for (const std::string& shard : shards) {
    const auto listed = std::ranges::find(collection.shard_versions, shard, &ShardVersion::shard);
    if (listed == collection.shard_versions.end()) {
      collection.shard_versions.push_back({shard, version});
    } else {
      listed->version = version;
    }
  }
}

void put_chunk(CatalogEdit& edit, CollectionEntry& collection, ChunkEntry chunk) {
  collection.lastmod = edit.tick();
  chunk.lastmod = collection.lastmod;
  edit.set(Table::kChunks, chunk.encode());
}

shard::Definition fetch_definition(Cluster& cluster, const Namespace& ns, std::string_view shard) {
  auto definition = cluster.ask(shard, shard::DescribeCollection{ns}).definition;
  if (!definition) fail(ErrorCode::kNamespaceNotFound, "shard {} lacks {}", shard, ns.full());
  return std::move(*definition);
}

void refuse_stray_collection(Cluster& cluster, const Namespace& ns, std::string_view shard,
                             const std::optional<Uuid>& expected) {
  const auto definition = cluster.ask(shard, shard::DescribeCollection{ns}).definition;
  if (!definition || definition->uuid == expected) return;
  fail(ErrorCode::kInvalidUUID,
       "shard {} has a collection {} of its own; drop it there, by a direct connection", shard,
       ns.full());
}

shard::SetCollectionPlacement placement_on(Cluster& cluster, const CatalogView& view,
                                           const CollectionEntry& collection,
                                           std::string_view shard,
                                           shard::SetCollectionPlacement base) {
  const std::optional<ClusterTime> version = version_on(collection, shard);
  if (!version) {
    fail(ErrorCode::kShardNotFound, "{} does not list the shard {}", collection.ns.full(), shard);
  }
  base.ns = collection.ns;
  base.version = *version;
  base.key = collection.key;
  base.unsplittable = collection.unsplittable;
  cluster.chunk_lists.visit(view, collection,
                            [&](const ChunkList& chunks) { base.owned = owned_by(chunks, shard); });
  return base;
}

void publish_placement(Cluster& cluster, const ShardNames& shards,
                       const shard::SetCollectionPlacement& base) {
  const CatalogView view = cluster.catalog();
  const CollectionEntry collection = view.require_collection(base.ns);
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    cluster.ask(shards[i], placement_on(cluster, view, collection, shards[i], base));
  });
}

void renew_placement(CatalogEdit& edit, const CatalogView& view, const Namespace& ns,
                     ClusterTime version) {
  std::optional<CollectionEntry> collection = view.collection(ns);
  if (!collection) return;
  raise_versions(*collection, shards_of(*collection), version);
  edit.set(Table::kCollections, collection->encode());
}

shard::SetCollectionPlacement placement_of_name(Cluster& cluster, const CatalogView& view,
                                                const Namespace& ns, std::string_view shard,
                                                ClusterTime version) {
  const std::optional<CollectionEntry> collection = view.collection(ns);
  if (collection && version_on(*collection, shard)) {
    return placement_on(cluster, view, *collection, shard);
  }
  return {.ns = ns, .version = version};
}

void publish_name(Cluster& cluster, const Namespace& ns, const ShardNames& shards,
                  ClusterTime version) {
  const CatalogView view = cluster.catalog();
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    cluster.ask(shards[i], placement_of_name(cluster, view, ns, shards[i], version));
  });
}

shard::TakeInventory::Item inspect(Cluster& cluster, const Namespace& ns, std::string_view shard) {
  const shard::TakeInventory request{std::string(ns.database()), std::string(ns.collection())};
  const shard::TakeInventory::Reply inventory = cluster.ask(shard, request);
  if (const shard::TakeInventory::Item* item = inventory.find(ns)) return *item;
  fail(ErrorCode::kNamespaceNotFound, "there is no collection {} on {}", ns.full(), shard);
}

Document extend_bound(const cluster::ShardKey& key, DocumentView bound) {
  if (bound.empty() || bound.count() > key.paths().size()) {
    fail(ErrorCode::kBadValue, "{} is not a bound of the key {}", describe(bound),
         describe(key.pattern()));
  }
  bool greatest = true;
  for (const Element& field : bound) greatest = greatest && field.value.type() == Type::kMaxKey;
  Builder out;
  out.add_all(bound);
  for (const query::FieldPath& path : key.paths().subspan(bound.count())) {
    out.add(path.dotted(), greatest ? Value::max_key() : Value::min_key());
  }
  Document extended = out.finish();
  key.key_of_bound(extended);
  return extended;
}

Document own_fields(DocumentView command) {
  Builder own;
  for (const auto& [name, value] : command) {
    if (!name.starts_with('$') && name != "lsid") own.add(name, value);
  }
  return own.finish();
}

}  // namespace ostraca::configsvr
