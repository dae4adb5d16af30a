#include "server/cluster/routing_cache.h"

#include <algorithm>

namespace ostraca::cluster {
namespace {

constexpr net::Duration kShortestStalePause = std::chrono::milliseconds(1);
constexpr net::Duration kLongestStalePause = std::chrono::milliseconds(100);
// Long enough for a new config primary to finish telling the shards of a change.
constexpr net::Duration kStalePatience = std::chrono::seconds(30);

}  // namespace

RoutingCache::RoutingCache(ReplicaSetClient& config, ShardRegistry& shards)
    : config_(config),
      shards_(shards),
      config_table_(std::make_shared<const RoutingTable>(Target{&config})) {}

std::vector<Target> RoutingCache::fetch_shards() {
  std::vector<ShardEntry> listed;
  shards_.follow([&] {
    listed = FetchDatabase::Reply::decode(config_.run(FetchDatabase{"admin"}.encode())).shards;
    return listed;
  });
  std::vector<Target> targets;
  targets.reserve(listed.size());
  for (const ShardEntry& shard : listed) targets.push_back({&shards_.add(shard)});
  return targets;
}

std::optional<RoutingCache::Table> RoutingCache::cached(std::string_view database,
                                                        std::string_view collection) {
  const std::lock_guard lock(mutex_);
  const auto known = databases_.find(database);
  if (known == databases_.end()) return std::nullopt;
  const auto sharded = known->second.sharded.find(collection);
  return sharded == known->second.sharded.end() ? known->second.unsharded : sharded->second;
}

RoutingCache::Table RoutingCache::find(std::string_view database, std::string_view collection,
                                       IfNoDatabase if_none) {
  if (database == "local") {
    fail(ErrorCode::kIllegalOperation, "Can't use 'local' database through a router");
  }
  if (is_internal_database(database)) return config_table_;
  while (true) {
    std::optional<Table> table = cached(database, collection);
    if (table && *table) return std::move(*table);
    if (table) {
      fetch_collection(Namespace(database, collection));
      continue;
    }
    fetch_database(database, if_none);
    if (if_none == IfNoDatabase::kReturnNull && !cached(database, collection)) return nullptr;
  }
}

void RoutingCache::refresh(std::string_view database, std::string_view collection,
                           const RoutingTable& stale) {
  if (cached(database, collection).value_or(nullptr).get() != &stale) return;
  if (stale.uuid()) {
    fetch_collection(Namespace(database, collection));
  } else {
    fetch_database(database, IfNoDatabase::kReturnNull);
  }
}

void RoutingCache::forget(std::string_view database) {
  const std::lock_guard lock(mutex_);
  databases_.erase(std::string(database));
}

void RoutingCache::forget_all() {
  const std::lock_guard lock(mutex_);
  databases_.clear();
}

void RoutingCache::fetch_database(std::string_view name, IfNoDatabase if_none) {
  const FetchDatabase request{std::string(name), if_none == IfNoDatabase::kCreate};
  SharedFetch& shared = request.create ? database_creations_ : database_fetches_;
  shared.run(request.name, [&] {
    store_database(request.name, FetchDatabase::Reply::decode(config_.run(request.encode())));
  });
}

// Replies may be stored out of order. That costs a StaleConfig and another fetch, never an answer.
void RoutingCache::store_database(const std::string& name, const FetchDatabase::Reply& reply) {
  if (!reply.database) {
    forget(name);
    return;
  }
  for (const ShardEntry& shard : reply.shards) shards_.add(shard);
  const Target primary{&shards_.get(reply.database->primary), reply.database->version};

  const std::lock_guard lock(mutex_);
  Database& database = databases_[name];
  if (!database.unsharded || database.unsharded->any_owner() != primary) {
    database.unsharded = std::make_shared<const RoutingTable>(primary);
  }
  decltype(database.sharded) sharded;
  for (const std::string& collection : reply.sharded_collections) {
    sharded[collection] = database.sharded[collection];
  }
  database.sharded = std::move(sharded);
}

void RoutingCache::fetch_collection(const Namespace& ns) {
  collection_fetches_.run(ns.full(), [&] {
    store_collection(ns,
                     load_collection(ns, cached(ns.database(), ns.collection()).value_or(nullptr)));
  });
}

// Null if the collection is not sharded.
RoutingCache::Table RoutingCache::load_collection(const Namespace& ns, Table known) {
  FetchCollection request{.ns = ns};
  if (known) {
    request.known_uuid = known->uuid();
    request.known_lastmod = known->lastmod();
  }
  std::vector<ChunkEntry> chunks;
  FetchCollection::Reply reply;
  do {
    reply = FetchCollection::Reply::decode(config_.run(request.encode()));
    if (!reply.collection) return nullptr;
    if (request.known_uuid != reply.collection->uuid) chunks.clear();
    std::move(reply.chunks.begin(), reply.chunks.end(), std::back_inserter(chunks));
    request.known_uuid = reply.collection->uuid;
    if (!chunks.empty()) request.known_lastmod = chunks.back().lastmod;
  } while (reply.more);

  for (const ShardEntry& shard : reply.shards) shards_.add(shard);
  auto table = std::make_shared<const RoutingTable>(
      *reply.collection, chunks, known.get(),
      [this](std::string_view shard) { return &shards_.get(shard); });
  const bool same =
      known && chunks.empty() && std::ranges::equal(known->targets(), table->targets());
  return same ? known : table;
}

void RoutingCache::store_collection(const Namespace& ns, Table table) {
  const std::lock_guard lock(mutex_);
  const auto database = databases_.find(ns.database());
  if (database == databases_.end()) return;
  const std::string collection(ns.collection());
  if (table) {
    database->second.sharded[collection] = std::move(table);
  } else {
    database->second.sharded.erase(collection);
  }
}

Routing::Routing(RoutingCache& cache, std::string_view database, std::string_view collection,
                 IfNoDatabase if_none)
    : cache_(cache),
      database_(database),
      collection_(collection),
      if_none_(if_none),
      table_(cache.find(database, collection, if_none)) {}

void Routing::refresh() {
  cache_.refresh(database_, collection_, *table_);
  RoutingCache::Table current = cache_.find(database_, collection_, if_none_);
  if (current != table_) {
    table_ = std::move(current);
    paused_ = {};
    return;
  }
  if (paused_ > kStalePatience) {
    fail(ErrorCode::kStaleConfig, "A shard and the config servers keep disagreeing about {}.{}",
         database_, collection_);
  }
  const net::Duration pause = std::clamp(paused_, kShortestStalePause, kLongestStalePause);
  net::sleep_for(pause);
  paused_ += pause;
}

}  // namespace ostraca::cluster
