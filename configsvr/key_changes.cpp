#include "configsvr/key_changes.h"

#include <algorithm>

#include "configsvr/placement.h"
#include "configsvr/zones.h"
#include "proto/json.h"
#include "server/cluster/shard_key.h"
#include "shard/migration/inspection.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;

// All are rewritten in one step, with their index entries.
constexpr std::size_t kMaxRefinedChunkBytes = std::size_t{16} << 20;

struct NewKey {
  Document key;
  bool unique = false;

  Document encode() const { return {{"key", key}, {"unique", unique}}; }
  static NewKey decode(DocumentView details) {
    const Fields fields(details, "details");
    return {Document(fields.document("key")), fields.flag("unique")};
  }
};

bool extends(const ShardKey& longer, const ShardKey& shorter) {
  const std::size_t count = shorter.paths().size();
  const bool hashed_later = longer.hashed_field() >= count && !shorter.hashed_field();
  return longer.paths().size() >= count &&
         std::ranges::equal(longer.paths().first(count), shorter.paths()) &&
         (hashed_later || longer.hashed_field() == shorter.hashed_field());
}

// An index may have seen an array on one shard alone.
void require_key_index(Cluster& cluster, const CollectionEntry& collection, const Document& key) {
  const ShardNames shards = shards_of(collection);
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    const shard::CatalogEntry entry = inspect(cluster, collection.ns, shards[i]).entry;
    if (shard::check_indexes(*entry.collection, {.ns = collection.ns, .key = key})) return;
    fail(ErrorCode::kInvalidOptions,
         "on {}, no index of {} starts with the key {} and is free of arrays", shards[i],
         collection.ns.full(), describe(key));
  });
}

Document prepare_refinement(Cluster& cluster, const Operation& operation) {
  const CollectionEntry collection = cluster.catalog().require_collection(operation.ns());
  ask_each(cluster, shards_of(collection), shard::Freeze{collection.ns, operation.fence});
  require_key_index(cluster, collection, NewKey::decode(operation.details).key);
  return {};
}

// The shard with the documents comes first: it may refuse, and the empty copies only follow it.
Document prepare_sharding(Cluster& cluster, const Operation& operation) {
  const CatalogView view = cluster.catalog();
  const CollectionEntry collection = view.require_collection(operation.ns());
  const auto [key, unique] = NewKey::decode(operation.details);
  ShardNames shards{view.chunk_at(collection.uuid, ShardKey(collection.key).global_min()).shard};
  add_missing(shards, shards_of(collection));
  for (const std::string& name : shards) {
    cluster.ask(name, shard::PrepareSharding{collection.ns, operation.fence, key, unique});
  }
  return {};
}

void commit(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  if (operation.failure) return renew_placement(edit, view, operation.ns(), *operation.version);
  CollectionEntry collection = view.require_collection(operation.ns());
  const NewKey next = NewKey::decode(operation.details);
  const ShardKey key(next.key);
  const bool had_key = !collection.unsplittable;
  for (const Document& stored : view.find(Table::kChunks, Document{{"uuid", collection.uuid}})) {
    ChunkEntry chunk = ChunkEntry::decode(stored);
    chunk.min = had_key ? extend_bound(key, chunk.min) : key.global_min();
    chunk.max = had_key ? extend_bound(key, chunk.max) : key.global_max();
    put_chunk(edit, collection, std::move(chunk));
  }
  for (const Document& zone : had_key ? view.find(Table::kTags, Document{{"ns", operation.name}})
                                      : std::vector<Document>()) {
    const Fields fields(zone, "zone");
    edit.set(Table::kTags, Document{{"_id", zone["_id"]},
                                    {"min", extend_bound(key, fields.document("min"))},
                                    {"max", extend_bound(key, fields.document("max"))}});
  }
  collection.key = next.key;
  collection.unique = next.unique;
  collection.unsplittable = false;
  raise_versions(collection, shards_of(collection), *operation.version);
  edit.set(Table::kCollections, collection.encode());
}

// The primary shard tells change streams, which must hear of it before any write under the new key.
void publish(Cluster& cluster, const Operation& operation) {
  const Namespace ns = operation.ns();
  const CatalogView view = cluster.catalog();
  publish_placement(cluster, {view.require_database(ns.database()).primary}, {.ns = ns});
  publish_placement(cluster, shards_of(view.require_collection(ns)), {.ns = ns});
}

// A commit cannot fail, so what it could not rewrite is refused first.
void require_refinable(const CatalogView& view, const CollectionEntry& collection,
                       const ShardKey& key) {
  std::size_t bytes = 0;
  const auto check = [&](DocumentView range) {
    const Fields fields(range, "range");
    bytes += range.byte_size();
    for (const char* end : {"min", "max"}) {
      bytes +=
          extend_bound(key, fields.document(end)).byte_size() - fields.document(end).byte_size();
    }
    return true;
  };
  view.scan(Table::kChunks, Document{{"uuid", collection.uuid}}, {}, check);
  view.scan(Table::kTags, Document{{"ns", collection.ns.full()}}, {}, check);
  if (bytes <= kMaxRefinedChunkBytes) return;
  fail(ErrorCode::kInvalidOptions, "the chunks of {} would take over {} bytes; merge some first",
       collection.ns.full(), kMaxRefinedChunkBytes);
}

}  // namespace

const OperationKind kRefineShardKey{.name = "refineCollectionShardKey",
                                    .prepare = prepare_refinement,
                                    .commit = commit,
                                    .publish = publish};
const OperationKind kShardInPlace{.name = "shardCollection.inPlace",
                                  .prepare = prepare_sharding,
                                  .commit = commit,
                                  .publish = publish};

Document refine_shard_key(Runner& runner, const Arguments& args) {
  const Namespace ns = args.full_namespace();
  const ShardKey key(args.document("key"));
  Runner::Turn turn = runner.wait_turn(ns.full());
  const CatalogView view = runner.cluster().catalog();
  if (!view.collection(ns))
    inspect(runner.cluster(), ns, view.require_database(ns.database()).primary);
  const CollectionEntry collection = view.require_sharded(ns);
  const ShardKey old_key(collection.key);
  if (key == old_key) return {};
  if (!extends(key, old_key)) {
    fail(ErrorCode::kInvalidOptions, "{} does not start with the shard key {}",
         describe(key.pattern()), describe(collection.key));
  }
  const NewKey next{Document(key.pattern())};
  require_key_index(runner.cluster(), collection, next.key);
  require_refinable(view, collection, key);
  runner.run(std::move(turn), kRefineShardKey, next.encode());
  return {};
}

void shard_in_place(Runner& runner, Runner::Turn turn, const CollectionEntry& collection,
                    const Arguments& args) {
  if (!collection.default_collation.empty() && args.document_or_empty("collation").empty()) {
    fail(ErrorCode::kBadValue,
         "{} has a default collation, so its shard key needs the collation {{locale: 'simple'}}",
         collection.ns.full());
  }
  if (args.optional_count("numInitialChunks") > 1 || args.flag("presplitHashedZones")) {
    fail(ErrorCode::kInvalidOptions, "a collection that has been moved starts as one chunk");
  }
  const ShardKey key(args.document("key"));
  require_fitting(ZoneRanges(runner.cluster().catalog(), collection.ns, key), key);
  runner.run(std::move(turn), kShardInPlace,
             NewKey{Document(key.pattern()), args.flag("unique")}.encode());
}

}  // namespace ostraca::configsvr
