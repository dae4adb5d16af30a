#include "configsvr/views.h"

#include "configsvr/placement.h"
#include "server/cluster/view_messages.h"
#include "shard/view/messages.h"

namespace ostraca::configsvr {

// Under the turn no copy of the collection is being made, and a later one takes the rollups along.
std::vector<std::string> spread_rollups(Runner& runner, const Namespace& source) {
  const Runner::Turn turn = runner.wait_turn(source.full());
  Cluster& cluster = runner.cluster();
  const CatalogView view = cluster.catalog();
  const auto database = view.database(source.database());
  if (!database) return {};
  ShardNames shards{database->primary};
  if (const auto collection = view.collection(source)) add_missing(shards, shards_of(*collection));
  shard::KeepRollups request{source};
  request.specs = cluster.ask(shards.front(), request).specs;
  net::run_concurrently(shards.size() - 1,
                        [&](std::size_t i) { cluster.ask(shards[i + 1], request); });
  return shards;
}

Document refresh_views(Runner& runner, const Arguments& args) {
  const Namespace source = cluster::RefreshViews::decode(args.all()).source;
  const ShardNames shards = spread_rollups(runner, source);
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    runner.cluster().ask(shards[i], shard::AwaitRollups{source});
  });
  return {};
}

}  // namespace ostraca::configsvr
