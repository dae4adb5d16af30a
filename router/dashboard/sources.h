#pragma once

#include <chrono>
#include <string>

#include "proto/function_ref.h"
#include "server/cluster/shard_registry.h"
#include "server/server.h"

namespace ostraca::router {

// Where the dashboard's facts come from.
struct Sources {
  Server& server;
  cluster::ReplicaSetClient& config;
  cluster::ShardRegistry& shards;
};

// A node that takes longer is shown as not answering, so that it cannot hold up the page.
inline constexpr std::chrono::milliseconds kAnswerPatience{2000};
// The first map of a collection reads all its chunks.
inline constexpr std::chrono::seconds kMappingPatience{8};

// Runs `ask` under a time limit. Returns why it failed, or nothing. Throws only if the caller's own
// task is interrupted.
std::string failure_of(net::Duration patience, FunctionRef<void()> ask);

// Throws the reply's error. For a set that is dead or frozen that takes a second at most.
Document ask_primary(cluster::ReplicaSetClient& set, DocumentView command);

}  // namespace ostraca::router
