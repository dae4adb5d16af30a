#include "configsvr/shared_settings.h"

#include <algorithm>

#include "shard/commands/settings.h"

namespace ostraca::configsvr {

void SharedSettings::spread() {
  const std::lock_guard lock(mutex_);
  const Array stored = settings_.stored();
  if (stored.view().empty()) return;
  const Document command{{shard::kInstallSettings, stored}, {"$db", "admin"}};
  const std::vector<cluster::ShardEntry> shards = cluster_.catalog().shards();
  // A set that joins later may take the name of a removed shard.
  std::erase_if(delivered_, [&shards](const auto& delivery) {
    return std::ranges::count(shards, delivery.first, &cluster::ShardEntry::name) == 0;
  });
  net::run_concurrently(shards.size(), [&](std::size_t index) {
    cluster::ReplicaSetClient& shard = cluster_.registry.add(shards[index]);
    Document& delivered = delivered_[shard.name()];
    if (delivered.bytes() == command.bytes()) return;
    shard.run(command);
    delivered = command;
  });
}

}  // namespace ostraca::configsvr
