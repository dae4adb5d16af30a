#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "server/cluster/routing_table.h"
#include "server/cluster/shard_registry.h"
#include "server/cluster/shared_fetch.h"

namespace ostraca::cluster {

enum class IfNoDatabase { kReturnNull, kCreate };

// What this process knows of the cluster's catalog. It asks the config servers only for what it
// lacks or a shard has called stale, so it goes on serving while they are down. That a database
// does not exist is never remembered. Thread-safe; call it from fibers.
class RoutingCache {
 public:
  using Table = std::shared_ptr<const RoutingTable>;

  RoutingCache(ReplicaSetClient& config, ShardRegistry& shards);

  ReplicaSetClient& config() { return config_; }
  // Every shard as of now, with no version. It retires those that have been removed.
  std::vector<Target> fetch_shards();

  // An empty collection name gives the table of the database's unsharded collections. A table for
  // admin or config leads to the config servers.
  Table find(std::string_view database, std::string_view collection, IfNoDatabase if_none);
  // Asks the config servers, unless `stale` has been replaced already. A table that turns out to
  // be current stays the same object.
  void refresh(std::string_view database, std::string_view collection, const RoutingTable& stale);

  void forget(std::string_view database);
  void forget_all();

 private:
  struct Database {
    Table unsharded;
    std::map<std::string, Table, std::less<>> sharded;  // Null until it is first wanted.
  };

  // Empty if the database is unknown, and null if the collection is sharded and not yet fetched.
  std::optional<Table> cached(std::string_view database, std::string_view collection);
  void fetch_database(std::string_view name, IfNoDatabase if_none);
  void fetch_collection(const Namespace& ns);
  void store_database(const std::string& name, const FetchDatabase::Reply& reply);
  void store_collection(const Namespace& ns, Table table);
  Table load_collection(const Namespace& ns, Table known);

  ReplicaSetClient& config_;
  ShardRegistry& shards_;
  const Table config_table_;
  SharedFetch database_fetches_;
  SharedFetch database_creations_;
  SharedFetch collection_fetches_;

  std::mutex mutex_;
  std::map<std::string, Database, std::less<>> databases_;
};

// One operation's view of a collection, across the StaleConfig answers that it may meet. The names
// must outlive it.
class Routing {
 public:
  Routing(RoutingCache& cache, std::string_view database, std::string_view collection,
          IfNoDatabase if_none);
  Routing(RoutingCache& cache, const Namespace& ns, IfNoDatabase if_none)
      : Routing(cache, ns.database(), ns.collection(), if_none) {}

  // Null if the database does not exist. It lasts until refresh().
  const RoutingTable* table() const { return table_.get(); }
  // For after a StaleConfig. If the catalog has nothing new, it is the shard that is behind, and
  // this pauses; when that has gone on too long, it throws Error(StaleConfig).
  void refresh();

 private:
  RoutingCache& cache_;
  std::string_view database_;
  std::string_view collection_;
  IfNoDatabase if_none_;
  RoutingCache::Table table_;
  net::Duration paused_{};  // Since the table last changed.
};

}  // namespace ostraca::cluster
