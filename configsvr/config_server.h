#pragma once

#include "configsvr/balancer/balancer.h"
#include "configsvr/runner.h"
#include "configsvr/shared_settings.h"
#include "server/cluster/sharding_commands.h"
#include "shard/member.h"

namespace ostraca::configsvr {

// All of ostraca-configsvr: a member of a replica set, whose primary keeps the cluster's catalog.
// It serves from construction to destruction.
class ConfigServer {
 public:
  explicit ConfigServer(const Options& options);
  ~ConfigServer();

 private:
  cluster::ShardingHandler handler_for(std::string_view command);

  shard::Member member_;
  Cluster cluster_;
  Runner runner_;
  Balancer balancer_{runner_};
  SharedSettings settings_{cluster_, member_.settings()};
};

}  // namespace ostraca::configsvr
