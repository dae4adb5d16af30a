#include "configsvr/shard_collection.h"

#include "configsvr/databases.h"
#include "configsvr/key_changes.h"
#include "configsvr/placement.h"
#include "proto/json.h"
#include "server/cluster/shard_key.h"
#include "server/query/collation.h"
#include "shard/index/spec.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;

struct Sharding {
  Document key;
  bool unique = false;
  // The database's primary shard, then any others that get a chunk if the collection is empty.
  ShardNames shards;
  std::int64_t initial_chunks = 0;  // If the client asked for a number.
  bool names_collation = false;

  Document encode() const {
    return {{"key", key},
            {"unique", unique},
            {"shards", encode_names(shards)},
            {"initialChunks", initial_chunks},
            {"namesCollation", names_collation}};
  }
  static Sharding decode(DocumentView details) {
    const Fields fields(details, "details");
    return {Document(fields.document("key")), fields.flag("unique"),
            decode_names(details, "shards"), fields.integer("initialChunks"),
            fields.flag("namesCollation")};
  }
};

DocumentView default_collation(const shard::Definition& definition) {
  return Fields(definition.options, "options").document_or_empty("collation");
}

Document prepare(Cluster& cluster, const Operation& operation) {
  const Sharding sharding = Sharding::decode(operation.details);
  const shard::PrepareSharding request{operation.ns(), operation.fence, sharding.key,
                                       sharding.unique};
  const shard::PrepareSharding::Reply reply = cluster.ask(sharding.shards.front(), request);
  if (!reply.definition) fail(ErrorCode::kNamespaceNotFound, "{} was dropped", operation.name);
  if (!sharding.names_collation && !default_collation(*reply.definition).empty()) {
    fail(ErrorCode::kBadValue,
         "{} has a default collation, so its shard key needs the collation {{locale: 'simple'}}",
         operation.name);
  }
  if (sharding.initial_chunks > 1 && !reply.empty) {
    fail(ErrorCode::kInvalidOptions, "numInitialChunks needs an empty collection");
  }
  return reply.encode();
}

void commit(CatalogEdit& edit, const CatalogView& /*view*/, const Operation& operation) {
  if (operation.failure) return;
  Sharding sharding = Sharding::decode(operation.details);
  const auto found = shard::PrepareSharding::Reply::decode(operation.prepared);
  if (!found.empty) sharding.shards.resize(1);
  const ShardKey key(sharding.key);
  CollectionEntry collection{.ns = operation.ns(),
                             .uuid = found.definition->uuid,
                             .key = sharding.key,
                             .unique = sharding.unique,
                             .timestamp = *operation.version,
                             .default_collation = Document(default_collation(*found.definition))};
  const std::int64_t count = std::max(sharding.initial_chunks, std::ssize(sharding.shards));
  raise_versions(collection, sharding.shards, *operation.version);
  for (std::int64_t i = 0; i < count; ++i) {
    put_chunk(edit, collection,
              {.id = ObjectId::generate(),
               .uuid = collection.uuid,
               .min = initial_bound(key, i, count),
               .max = initial_bound(key, i + 1, count),
               .shard = sharding.shards[i * std::ssize(sharding.shards) / count]});
  }
  edit.set(Table::kCollections, collection.encode());
}

void publish(Cluster& cluster, const Operation& operation) {
  const Namespace ns = operation.ns();
  if (operation.failure) {
    cluster.ask(Sharding::decode(operation.details).shards.front(),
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
  if (args.has("timeseries")) unsupported("a time-series collection");
  if (args.flag("presplitHashedZones")) unsupported("presplitHashedZones");
  const std::int64_t chunks = args.optional_count("numInitialChunks").value_or(0);
  if (chunks > kMaxInitialChunks || (chunks > 1 && key.hashed_field() != 0)) {
    fail(ErrorCode::kInvalidOptions,
         "numInitialChunks needs a key that starts with a hashed field, and is at most {}",
         kMaxInitialChunks);
  }
}

}  // namespace

const OperationKind kShardCollection{
    .name = "shardCollection", .prepare = prepare, .commit = commit, .publish = publish};

Document initial_bound(const ShardKey& key, std::int64_t position, std::int64_t count) {
  if (position == 0) return key.global_min();
  if (position == count) return key.global_max();
  Builder bound;
  for (const query::FieldPath& path : key.paths()) {
    const Value hash = (2 * position - count) * (INT64_MAX / count);
    bound.add(path.dotted(), bound.empty() ? hash : Value::min_key());
  }
  return bound.finish();
}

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
  Document reply{{"collectionsharded", ns.full()}};

  ensure_database(runner, ns.database());
  Runner::Turn turn = runner.wait_turn(ns.full());
  Cluster& cluster = runner.cluster();
  const CatalogView view = cluster.catalog();
  if (const std::optional<CollectionEntry> existing = view.collection(ns)) {
    if (existing->unsplittable) {
      shard_in_place(runner, std::move(turn), *existing, args);
      return reply;
    }
    if (ShardKey(existing->key) == key && existing->unique == unique) return reply;
    fail(ErrorCode::kAlreadyInitialized, "{} is already sharded, with key {} and unique: {}",
         ns.full(), describe(existing->key), existing->unique);
  }

  Sharding sharding{Document(key.pattern()),
                    unique,
                    {view.require_database(ns.database()).primary},
                    args.optional_count("numInitialChunks").value_or(0),
                    !args.document_or_empty("collation").empty()};
  refuse_forgotten(cluster, ns, sharding.shards.front());
  if (key.hashed_field() == 0) {
    for (ShardEntry& shard : view.shards()) {
      if (shard.name == sharding.shards.front()) continue;
      if (std::ssize(sharding.shards) == sharding.initial_chunks) break;
      refuse_stray_collection(cluster, ns, shard.name, std::nullopt);
      sharding.shards.push_back(std::move(shard.name));
    }
  }
  runner.run(std::move(turn), kShardCollection, sharding.encode());
  return reply;
}

}  // namespace ostraca::configsvr
