#pragma once

#include <map>
#include <mutex>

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
  // Throws Error(ShardNotFound) for one that was never added.
  ReplicaSetClient& get(std::string_view name);
  std::vector<ReplicaSetClient*> all();

 private:
  struct Known {
    std::string host;
    std::unique_ptr<ReplicaSetClient> client;
  };

  ClusterClock& clock_;
  net::Loop& loop_;
  std::mutex mutex_;
  std::map<std::string, Known, std::less<>> shards_;
};

}  // namespace ostraca::cluster
