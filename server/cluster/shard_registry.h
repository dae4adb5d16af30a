#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "server/cluster/config_messages.h"
#include "server/cluster/replica_set_client.h"

namespace ostraca::cluster {

// A client for each shard that this process has heard of. They last as long as it does.
// Thread-safe.
class ShardRegistry {
 public:
  ShardRegistry(ClusterClock& clock, net::Loop& loop) : clock_(clock), loop_(loop) {}

  // Starts to follow the shard, unless that has been done; then new hosts become further seeds.
  ReplicaSetClient& add(const ShardEntry& shard);
  // Adds the shards that `list` finds in the catalog, and retires the others.
  void follow(FunctionRef<std::vector<ShardEntry>()> list);
  // Throws Error(ShardNotFound) for one that was never added, or is retired.
  ReplicaSetClient& get(std::string_view name);
  std::vector<ReplicaSetClient*> all();

 private:
  struct Known {
    std::string host;
    std::unique_ptr<ReplicaSetClient> client;
  };

  using Shards = std::map<std::string, Known, std::less<>>;

  void retire(Shards::iterator shard);  // With the mutex.

  ClusterClock& clock_;
  net::Loop& loop_;
  std::mutex mutex_;
  Shards shards_;
  std::vector<std::unique_ptr<ReplicaSetClient>> retired_;
};

}  // namespace ostraca::cluster
