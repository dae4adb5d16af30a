#include "configsvr/remove_shard.h"

#include <algorithm>

#include "configsvr/placement.h"
#include "configsvr/shards.h"
#include "configsvr/zones.h"
#include "shard/migration/load_messages.h"

namespace ostraca::configsvr {
namespace {

// The command reports progress and is meant to be repeated, so it does not queue for long.
constexpr std::chrono::seconds kTurnPatience{2};

std::string_view shard_of(const Operation& operation) {
  return Fields(operation.details, "details").string("shard");
}

void commit_unlist(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  CollectionEntry collection = view.require_collection(operation.ns());
  std::erase_if(collection.shard_versions, [&](const cluster::ShardVersion& listed) {
    return listed.shard == shard_of(operation);
  });
  edit.set(Table::kCollections, collection.encode());
}

// The shard drops its empty copy, and from then on calls the routers that come to it stale.
void publish_unlist(Cluster& cluster, const Operation& operation) {
  cluster.ask(shard_of(operation),
              shard::SetCollectionPlacement{.ns = operation.ns(), .version = *operation.version});
}

// The shard's write carries its change streams past the time of the draining.
Document prepare_removal(Cluster& cluster, const Operation& operation) {
  cluster.ask(shard_of(operation), shard::LeaveCluster{cluster.catalog().cluster_id()});
  return {};
}

void commit_removal(CatalogEdit& edit, const CatalogView& /*view*/, const Operation& operation) {
  if (!operation.failure) edit.erase(Table::kShards, shard_of(operation));
}

// What keeps a shard in the cluster.
struct Remains {
  Remains(Cluster& cluster, const std::string& shard) {
    const CatalogView view = cluster.catalog();
    for (DatabaseEntry& database : view.databases()) {
      if (database.primary == shard) databases.push_back(std::move(database.name));
    }
    for (const Document& stored :
         view.find(Table::kCollections, Document{{"shardVersions.shard", shard}})) {
      const CollectionEntry collection = CollectionEntry::decode(stored);
      listed_by.push_back(collection.ns);
      cluster.chunk_lists.visit(view, collection, [&](const ChunkList& list) {
        for (const auto& [key, chunk] : list) {
          if (chunk.shard == shard) count(collection, chunk);
        }
      });
    }
  }

  void count(const CollectionEntry& collection, const ChunkEntry& chunk) {
    if (collection.unsplittable) return collections.push_back(std::string(collection.ns.full()));
    ++chunks;
    if (chunk.jumbo) ++jumbo_chunks;
  }

  bool empty() const { return chunks == 0 && databases.empty() && collections.empty(); }

  std::int64_t chunks = 0;
  std::int64_t jumbo_chunks = 0;
  std::vector<std::string> databases;    // Whose primary shard it is.
  std::vector<std::string> collections;  // Unsharded ones that were moved to it.
  std::vector<Namespace> listed_by;
};

Document report(std::string_view shard, std::string_view state, std::string_view message,
                const Remains& remains) {
  const Document remaining{{"chunks", remains.chunks},
                           {"dbs", std::int64_t{std::ssize(remains.databases)}},
                           {"jumboChunks", remains.jumbo_chunks},
                           {"collectionsToMove", std::int64_t{std::ssize(remains.collections)}}};
  return {
      {"msg", message},
      {"state", state},
      {"shard", shard},
      {"remaining", remaining},
      {"note", "the balancer moves the chunks; use movePrimary and moveCollection for the rest"},
      {"dbsToMove", encode_names(remains.databases)},
      {"collectionsToMove", encode_names(remains.collections)}};
}

void start_draining(Cluster& cluster, const CatalogView& view, const ShardEntry& shard) {
  if (view.open_shards().size() == 1) {
    fail(ErrorCode::kIllegalOperation, "{} is the last shard that can hold data", shard.name);
  }
  for (const std::string& zone : shard.zones) require_other_member(view, zone, shard.name);
  edit_catalog(cluster.engine, [&](CatalogEdit& edit) {
    edit.update(Table::kShards, Document{{"_id", shard.name}, {"draining", true}});
    edit.set(Table::kChangelog,
             log_entry("removeShard.start", "", Document{{"shard", shard.name}}));
  });
}

// Takes the shard off its collections' lists. False if it has to stay.
bool unlist(Runner& runner, const std::string& shard) {
  // An operation that began before the draining may yet give it something.
  if (!runner.wait_for_earlier_changes(kTurnPatience)) return false;
  const Remains remains(runner.cluster(), shard);
  if (!remains.empty()) return false;
  for (const Namespace& ns : remains.listed_by) {
    std::optional<Runner::Turn> turn = runner.try_turn(kTurnPatience, ns.full());
    if (!turn) return false;
    if (!runner.cluster().catalog().collection(ns)) continue;
    runner.run(std::move(*turn), kUnlistShard, {{"shard", shard}});
  }
  // A rename may have hidden a collection from that list, and a drop may still need the shard.
  return runner.wait_for_earlier_changes(kTurnPatience) &&
         Remains(runner.cluster(), shard).listed_by.empty();
}

// A participant that has missed a decision, an abort too, can learn of it only from the
// coordinator.
bool is_awaited(Cluster& cluster, const std::string& shard) {
  const std::vector<ShardEntry> shards = cluster.catalog().shards();
  bool awaited = false;
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    if (cluster.ask(shards[i].name, shard::AwaitsShard{shard}).awaits) awaited = true;
  });
  return awaited;
}

}  // namespace

const OperationKind kUnlistShard{
    .name = "unlistShard", .logged = false, .commit = commit_unlist, .publish = publish_unlist};
const OperationKind kRemoveShard{
    .name = cluster::ShardRemoval::kWhat, .prepare = prepare_removal, .commit = commit_removal};

Document remove_shard(Runner& runner, const Arguments& args) {
  Cluster& cluster = runner.cluster();
  Runner::Turn turn = runner.wait_turn(kShardsLock);
  const CatalogView view = cluster.catalog();
  const ShardEntry shard = view.require_shard(args.string(args.name()));
  if (!shard.draining) start_draining(cluster, view, shard);
  const Remains remains(cluster, shard.name);
  if (!shard.draining)
    return report(shard.name, "started", "draining started successfully", remains);
  if (!remains.empty() || !unlist(runner, shard.name) || is_awaited(cluster, shard.name)) {
    return report(shard.name, "ongoing", "draining ongoing", remains);
  }
  const cluster::ShardRemoval removal{shard.name, cluster.engine.clock().tick()};
  runner.run(std::move(turn), kRemoveShard, removal.encode());
  follow_shards(cluster);
  return {
      {"msg", "removeshard completed successfully"}, {"state", "completed"}, {"shard", shard.name}};
}

}  // namespace ostraca::configsvr
