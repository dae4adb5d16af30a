#pragma once

#include "server/commands/snapshot_commands.h"

namespace ostraca {
class Server;
}

namespace ostraca::shard {

class Engine;

// Serves a backup's commands from one member's data. It adds them to the server's table.
class MemberSnapshots final : public SnapshotService {
 public:
  MemberSnapshots(Server& server, Engine& engine);

 private:
  ClusterTime hold(Context& context, const HoldHistory& request) override;
  Document list(Context& context, SnapshotOf snapshot) override;
  Document read(Context& context, SnapshotOf snapshot, const Namespace& name) override;

  Engine& engine_;
};

}  // namespace ostraca::shard
