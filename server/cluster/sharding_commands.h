#pragma once

#include "proto/function_ref.h"
#include "server/cluster/replica_set_client.h"
#include "server/commands/command.h"

namespace ostraca::cluster {

// A command that manages the cluster. A router passes it to the config primary as it came, with an
// empty $route.
struct ShardingCommand {
  std::string_view name;
  std::string_view help;
  Privilege privilege;
  Access access;
  std::span<const Field> fields;
  Retry retry = Retry::kAlways;  // By the router, after a failover.
};

using ShardingHandler = std::function<Document(Context&, const Arguments&)>;

// Adds them all. `handler_for` is called once for each, now.
void add_sharding_commands(CommandTable& table,
                           FunctionRef<ShardingHandler(const ShardingCommand&)> handler_for);

}  // namespace ostraca::cluster
