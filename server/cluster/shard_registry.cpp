#include "server/cluster/shard_registry.h"

#include "server/cluster/replica_set_monitor.h"

namespace ostraca::cluster {

ReplicaSetClient& ShardRegistry::add(const ShardEntry& shard) {
  const std::lock_guard lock(mutex_);
  auto found = shards_.find(shard.name);
  if (found == shards_.end()) {
    auto client = std::make_unique<ReplicaSetClient>(
        shard.name, ConnectionString::parse(shard.host), clock_, loop_);
    found = shards_.emplace(shard.name, Known{shard.host, std::move(client)}).first;
  }
  Known& known = found->second;
  if (known.host != shard.host) {
    known.client->monitor_->add_seeds(ConnectionString::parse(shard.host).hosts);
    known.host = shard.host;
  }
  return *known.client;
}

ReplicaSetClient& ShardRegistry::get(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = shards_.find(name);
  if (found == shards_.end()) fail(ErrorCode::kShardNotFound, "Shard {} not found", name);
  return *found->second.client;
}

std::vector<ReplicaSetClient*> ShardRegistry::all() {
  std::vector<ReplicaSetClient*> clients;
  const std::lock_guard lock(mutex_);
  clients.reserve(shards_.size());
  for (const auto& [name, known] : shards_) clients.push_back(known.client.get());
  return clients;
}

}  // namespace ostraca::cluster
