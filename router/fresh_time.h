#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "server/cluster/shard_registry.h"
#include "server/cluster/shared_fetch.h"

namespace ostraca::router {

// A time above every write that some shards had acknowledged when it was asked for.
struct FreshTime {
  bool covers(const cluster::ReplicaSetClient& shard) const;

  ClusterTime time;
  std::vector<const cluster::ReplicaSetClient*> shards;
};

// Learns fresh times from all shards, in rounds that the callers then waiting share. A shard that
// misses a round is left out of the later ones until it answers again, so it delays one round only.
// Thread-safe; call it from fibers.
class TimeRounds {
 public:
  TimeRounds(cluster::ShardRegistry& shards, net::Loop& loop) : shards_(shards), loop_(loop) {}

  std::shared_ptr<const FreshTime> next();
  // From one shard, waiting out a failover. If it answers, it is in the rounds again.
  ClusterTime ask(cluster::ReplicaSetClient& shard);

 private:
  void run_round();
  void leave_out(cluster::ReplicaSetClient& shard);
  void await_return(cluster::ReplicaSetClient& shard);

  cluster::ShardRegistry& shards_;
  net::Loop& loop_;
  cluster::SharedFetch rounds_;

  std::mutex mutex_;
  std::shared_ptr<const FreshTime> latest_;
  std::vector<cluster::ReplicaSetClient*> absent_;
  std::vector<cluster::ReplicaSetClient*> awaited_;  // By a task each.
  net::TaskGroup tasks_;
};

}  // namespace ostraca::router
