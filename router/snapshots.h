#pragma once

#include "router/errand.h"
#include "server/commands/snapshot_commands.h"

namespace ostraca::router {

// Passes a backup's commands to the shard that each names, or for a hold to all.
class RouterSnapshots final : public SnapshotService {
 public:
  explicit RouterSnapshots(RoutingCache& cache) : cache_(cache) {}

 private:
  ClusterTime hold(Context& context, const HoldHistory& request) override;
  Document list(Context& context, SnapshotOf snapshot) override;
  Document read(Context& context, SnapshotOf snapshot, const Namespace& name) override;

  Document relay_cursor(Context& context, std::string_view shard, Namespace name,
                        DocumentView command);

  RoutingCache& cache_;
};

}  // namespace ostraca::router
