#include "configsvr/shard_collection.h"

#include <algorithm>

#include "configsvr/databases.h"
#include "configsvr/first_chunks.h"
#include "configsvr/key_changes.h"
#include "configsvr/placement.h"
#include "proto/json.h"
#include "server/cluster/shard_key.h"
#include "server/query/collation.h"
#include "server/query/pipeline/time_series_options.h"
#include "shard/index/spec.h"
#include "shard/migration/inspection.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;

struct Sharding {
  Document key;
  bool unique = false;
  std::string primary;                   // The database's primary shard.
  std::vector<ChunkEntry> first_chunks;  // If the collection is empty.
  bool needs_empty = false;
  bool names_collation = false;
  Document time_series;

  Document encode() const {
    Builder out;
    out.add("key", key)
        .add("unique", unique)
        .add("primary", primary)
        .add("timeseries", time_series);
    out.add("needsEmpty", needs_empty).add("namesCollation", names_collation).open_array("chunks");
    for (const ChunkEntry& chunk : first_chunks) {
      out.push_document().add("min", chunk.min).add("shard", chunk.shard).close();
    }
    return out.close().finish();
  }
  static Sharding decode(DocumentView details) {
    const Fields fields(details, "details");
    Sharding sharding{.key = Document(fields.document("key")),
                      .unique = fields.flag("unique"),
                      .primary = std::string(fields.string("primary")),
                      .needs_empty = fields.flag("needsEmpty"),
                      .names_collation = fields.flag("namesCollation"),
                      .time_series = Document(fields.document("timeseries"))};
    const Document global_max = ShardKey(sharding.key).global_max();
    std::vector<ChunkEntry>& chunks = sharding.first_chunks;
    for (const DocumentView listed : fields.documents("chunks")) {
      const Fields chunk(listed, "chunk");
      const Document min(chunk.document("min"));
      if (!chunks.empty()) chunks.back().max = min;
      chunks.push_back(
          {.min = min, .max = global_max, .shard = std::string(chunk.string("shard"))});
    }
    return sharding;
  }
};

DocumentView default_collation(const shard::Definition& definition) {
  return Fields(definition.options, "options").document_or_empty("collation");
}

Document prepare(Cluster& cluster, const Operation& operation) {
  const Sharding sharding = Sharding::decode(operation.details);
  const shard::PrepareSharding request{operation.ns(), operation.fence, sharding.key,
                                       sharding.unique, sharding.time_series};
  const shard::PrepareSharding::Reply reply = cluster.ask(sharding.primary, request);
  if (!reply.definition) fail(ErrorCode::kNamespaceNotFound, "{} was dropped", operation.name);
  if (!sharding.names_collation && !default_collation(*reply.definition).empty()) {
    fail(ErrorCode::kBadValue,
         "{} has a default collation, so its shard key needs the collation {{locale: 'simple'}}",
         operation.name);
  }
  if (sharding.needs_empty && !reply.empty) {
    fail(ErrorCode::kInvalidOptions,
         "numInitialChunks and presplitHashedZones need an empty collection");
  }
  return reply.encode();
}

void commit(CatalogEdit& edit, const CatalogView& /*view*/, const Operation& operation) {
  if (operation.failure) return;
  Sharding sharding = Sharding::decode(operation.details);
  const auto found = shard::PrepareSharding::Reply::decode(operation.prepared);
  if (!found.empty) {
    const ShardKey key(sharding.key);
    sharding.first_chunks = {
        {.min = key.global_min(), .max = key.global_max(), .shard = sharding.primary}};
  }
  CollectionEntry collection{.ns = operation.ns(),
                             .uuid = found.definition->uuid,
                             .key = sharding.key,
                             .unique = sharding.unique,
                             .timestamp = *operation.version,
                             .default_collation = Document(default_collation(*found.definition))};
  raise_versions(collection, {sharding.primary}, *operation.version);
  for (ChunkEntry& chunk : sharding.first_chunks) {
    raise_versions(collection, {chunk.shard}, *operation.version);
    chunk.id = ObjectId::generate();
    chunk.uuid = collection.uuid;
    put_chunk(edit, collection, std::move(chunk));
  }
  edit.set(Table::kCollections, collection.encode());
}

void publish(Cluster& cluster, const Operation& operation) {
  const Namespace ns = operation.ns();
  if (operation.failure) {
    cluster.ask(Sharding::decode(operation.details).primary,
                shard::SetCollectionPlacement{.ns = ns, .version = *operation.version});
    return;
  }
  publish_placement(
      cluster, shards_of(cluster.catalog().require_collection(ns)),
      {.ns = ns,
       .definition = shard::PrepareSharding::Reply::decode(operation.prepared).definition});
}

// Going on would hide the other shards' documents, and a failure would be published as a drop.
void refuse_forgotten(Cluster& cluster, const Namespace& ns, std::string_view primary) {
  if (!cluster.ask(primary, shard::DescribeCollection{ns}).sharded) return;
  fail(ErrorCode::kIllegalOperation,
       "{} is sharded on {}, but its document in config.collections is gone; put that back",
       ns.full(), primary);
}

void check_request(const Arguments& args, const Namespace& ns, const ShardKey& key) {
  ns.require_creatable();
  if (is_internal_database(ns.database()) || ns.collection().starts_with("system.")) {
    fail(ErrorCode::kIllegalOperation, "can't shard the system collection {}", ns.full());
  }
  check_key_options(args, key);
}

// Empty if the command has none.
Document time_series_of(const Arguments& args) {
  if (!args.has("timeseries")) return {};
  return query::TimeSeriesOptions::parse(args.document("timeseries")).encode();
}

FirstChunks first_chunk_options(const CatalogView& view, const Arguments& args,
                                std::string_view primary) {
  FirstChunks options{.shards = view.open_shards(),
                      .wanted = args.optional_count("numInitialChunks").value_or(0),
                      .presplit_zones = args.flag("presplitHashedZones")};
  if (options.shards.empty()) fail(ErrorCode::kShardNotFound, "No shards found");
  const auto first = std::ranges::find(options.shards, primary, &ShardEntry::name);
  if (first != options.shards.end()) std::rotate(options.shards.begin(), first, first + 1);
  return options;
}

}  // namespace

const OperationKind kShardCollection{
    .name = "shardCollection", .prepare = prepare, .commit = commit, .publish = publish};

void check_key_options(const Arguments& args, const ShardKey& key) {
  if (args.flag("unique") && key.hashed_field()) {
    fail(ErrorCode::kInvalidOptions, "Hashed shard keys cannot be declared unique.");
  }
  if (query::parse_collation(args.document_or_empty("collation")) != nullptr) {
    fail(ErrorCode::kBadValue, "The collation of a shard key must be {{locale: 'simple'}}");
  }
}

Document shard_collection(Runner& runner, const Arguments& args) {
  const Namespace ns = args.full_namespace();
  const ShardKey key(args.document("key"));
  check_request(args, ns, key);
  const bool unique = args.flag("unique");
  const Document time_series = time_series_of(args);
  Document reply{{"collectionsharded", ns.full()}};

  ensure_database(runner, ns.database());
  Runner::Turn turn = runner.wait_turn(ns.full());
  Cluster& cluster = runner.cluster();
  const CatalogView view = cluster.catalog();
  if (const std::optional<CollectionEntry> existing = view.collection(ns)) {
    if (!time_series.empty()) {
      const std::string primary = view.require_database(ns.database()).primary;
      shard::require_time_series(inspect(cluster, ns, primary).entry.require_collection(ns).options,
                                 {.ns = ns, .time_series = time_series});
    }
    if (existing->unsplittable) {
      shard_in_place(runner, std::move(turn), *existing, args);
      return reply;
    }
    if (ShardKey(existing->key) == key && existing->unique == unique) return reply;
    fail(ErrorCode::kAlreadyInitialized, "{} is already sharded, with key {} and unique: {}",
         ns.full(), describe(existing->key), existing->unique);
  }

  const std::string primary = view.require_database(ns.database()).primary;
  const FirstChunks options = first_chunk_options(view, args, primary);
  const Sharding sharding{
      .key = Document(key.pattern()),
      .unique = unique,
      .primary = primary,
      .first_chunks = plan_first_chunks(key, ZoneRanges(view, ns, key), options),
      .needs_empty = options.wanted > 1 || options.presplit_zones,
      .names_collation = !args.document_or_empty("collation").empty(),
      .time_series = time_series};
  refuse_forgotten(cluster, ns, primary);
  for (const ShardEntry& shard : options.shards) {
    if (shard.name != primary &&
        std::ranges::count(sharding.first_chunks, shard.name, &ChunkEntry::shard) > 0) {
      refuse_stray_collection(cluster, ns, shard.name, std::nullopt);
    }
  }
  runner.run(std::move(turn), kShardCollection, sharding.encode());
  return reply;
}

}  // namespace ostraca::configsvr
