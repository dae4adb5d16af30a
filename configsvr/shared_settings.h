#pragma once

#include <map>
#include <string>

#include "configsvr/operation.h"
#include "server/net/sync.h"

namespace ostraca::shard {
class Settings;
}

namespace ostraca::configsvr {

// Keeps every shard's copy of the cluster's settings current. Thread-safe.
class SharedSettings {
 public:
  SharedSettings(Cluster& cluster, shard::Settings& settings)
      : cluster_(cluster), settings_(settings) {}

  // Sends them to the shards that may lack them, and throws the first failure.
  void spread();

 private:
  Cluster& cluster_;
  shard::Settings& settings_;
  net::Mutex mutex_;
  std::map<std::string, Document> delivered_;  // By shard.
};

}  // namespace ostraca::configsvr
