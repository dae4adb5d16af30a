#include "server/cluster/shard_registry.h"

#include <algorithm>

#include "server/cluster/replica_set_monitor.h"
#include "server/log.h"

namespace ostraca::cluster {

ReplicaSetClient& ShardRegistry::add(const ShardEntry& shard) {
  const std::lock_guard lock(mutex_);
  auto found = shards_.find(shard.name);
  if (found != shards_.end() && found->second.host == shard.host) return *found->second.client;

  const ConnectionString seeds = ConnectionString::parse(shard.host);
  if (found != shards_.end()) {
    Known& known = found->second;
    if (known.client->connection_string().set_name == seeds.set_name) {
      known.client->monitor_->add_seeds(seeds.hosts);
      known.host = shard.host;
      return *known.client;
    }
    retire(found);  // Another set has taken the name of one that was removed.
  }
  auto client = std::make_unique<ReplicaSetClient>(shard.name, seeds, clock_, loop_);
  return *shards_.emplace(shard.name, Known{shard.host, std::move(client)}).first->second.client;
}

void ShardRegistry::follow(FunctionRef<std::vector<ShardEntry>()> list) {
  // One that is added while the list is on its way may be newer than the list.
  const std::vector<ReplicaSetClient*> earlier = all();
  const std::vector<ShardEntry> listed = list();
  for (const ShardEntry& shard : listed) add(shard);
  const std::lock_guard lock(mutex_);
  for (const ReplicaSetClient* client : earlier) {
    if (client->is_retired() || std::ranges::count(listed, client->name(), &ShardEntry::name) > 0) {
      continue;
    }
    retire(shards_.find(client->name()));
  }
}

void ShardRegistry::retire(Shards::iterator shard) {
  log::info("The shard {} has left the cluster", shard->first);
  shard->second.client->monitor_->retire();
  retired_.push_back(std::move(shard->second.client));
  shards_.erase(shard);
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
