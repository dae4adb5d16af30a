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
  if (!view.database(source.database())) return {};
  ShardNames shards = shards_with(view, source);
  shard::KeepRollups request{source};
  request.specs = cluster.ask(shards.front(), request).specs;
  ask_each(cluster, std::span(shards).subspan(1), request);
  return shards;
}

Document refresh_views(Runner& runner, const Arguments& args) {
  const Namespace source = cluster::RefreshViews::decode(args.all()).source;
  ask_each(runner.cluster(), spread_rollups(runner, source), shard::AwaitRollups{source});
  return {};
}

}  // namespace ostraca::configsvr
