#include "configsvr/placement.h"

#include <algorithm>

#include "proto/fields.h"
#include "proto/json.h"
#include "server/cluster/shard_key.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardVersion;

cluster::KeyRanges owned_by(const CatalogView& view, const CollectionEntry& collection,
                            std::string_view shard) {
  const cluster::ShardKey key(collection.key);
  cluster::KeyRanges owned;
  view.scan(Table::kChunks, Document{{"uuid", collection.uuid}, {"shard", shard}},
            Document{{"min", 1}}, [&](DocumentView document) {
              const Fields chunk(document, "chunk");
              owned.add(key.range_of(chunk.document("min"), chunk.document("max")));
              return true;
            });
  return owned;
}

}  // namespace

ShardNames shards_of(const CollectionEntry& collection) {
  ShardNames names;
  for (const ShardVersion& listed : collection.shard_versions) names.push_back(listed.shard);
  return names;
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

shard::SetCollectionPlacement placement_on(const CatalogView& view,
                                           const CollectionEntry& collection,
                                           std::string_view shard,
                                           shard::SetCollectionPlacement base) {
  const auto listed = std::ranges::find(collection.shard_versions, shard, &ShardVersion::shard);
  if (listed == collection.shard_versions.end()) {
    fail(ErrorCode::kShardNotFound, "{} does not list the shard {}", collection.ns.full(), shard);
  }
  base.ns = collection.ns;
  base.version = listed->version;
  base.key = collection.key;
  base.unsplittable = collection.unsplittable;
  base.owned = owned_by(view, collection, shard);
  return base;
}

void publish_placement(Cluster& cluster, const ShardNames& shards,
                       const shard::SetCollectionPlacement& base) {
  const CatalogView view = cluster.catalog();
  const CollectionEntry collection = view.require_collection(base.ns);
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    cluster.ask(shards[i], placement_on(view, collection, shards[i], base));
  });
}

void renew_placement(CatalogEdit& edit, const CatalogView& view, const Namespace& ns,
                     ClusterTime version) {
  std::optional<CollectionEntry> collection = view.collection(ns);
  if (!collection) return;
  raise_versions(*collection, shards_of(*collection), version);
  edit.set(Table::kCollections, collection->encode());
}

shard::SetCollectionPlacement placement_of_name(const CatalogView& view, const Namespace& ns,
                                                std::string_view shard, ClusterTime version) {
  const std::optional<CollectionEntry> collection = view.collection(ns);
  const bool listed = collection && std::ranges::count(shards_of(*collection), shard) != 0;
  if (listed) return placement_on(view, *collection, shard);
  return {.ns = ns, .version = version};
}

void publish_name(Cluster& cluster, const Namespace& ns, const ShardNames& shards,
                  ClusterTime version) {
  const CatalogView view = cluster.catalog();
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    cluster.ask(shards[i], placement_of_name(view, ns, shards[i], version));
  });
}

shard::TakeInventory::Item inspect(Cluster& cluster, const Namespace& ns, std::string_view shard) {
  const shard::TakeInventory request{std::string(ns.database()), std::string(ns.collection())};
  const shard::TakeInventory::Reply inventory = cluster.ask(shard, request);
  if (const shard::TakeInventory::Item* item = inventory.find(ns)) return *item;
  fail(ErrorCode::kNamespaceNotFound, "there is no collection {} on {}", ns.full(), shard);
}

std::string require_recipient(const CatalogView& view, std::string_view shard) {
  ShardEntry entry = view.require_shard(shard);
  if (entry.draining) fail(ErrorCode::kShardNotFound, "the shard {} is being removed", shard);
  return std::move(entry.name);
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
