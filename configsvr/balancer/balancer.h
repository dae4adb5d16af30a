#pragma once

#include <atomic>
#include <cstdint>

#include "configsvr/runner.h"
#include "server/commands/command.h"
#include "server/net/sync.h"

namespace ostraca::configsvr {

// Works in rounds: asks the shards for their loads, plans, and makes the moves side by side.
// It keeps nothing that a new primary would need. Thread-safe.
class Balancer {
 public:
  explicit Balancer(Runner& runner) : runner_(runner) {}

  void run();  // The primary duty.
  // Starts a round now. Without this a change is seen within a few seconds.
  void wake() { wanted_.set(); }

  // The commands balancerStart, balancerStop, balancerStatus and balancerCollectionStatus.
  Document start(const Arguments& args);
  Document stop(const Arguments& args);
  Document status(const Arguments& args);
  Document collection_status(const Arguments& args);

 private:
  class Rounds;

  Runner& runner_;
  net::Event wanted_;
  net::Mutex round_;  // Held for the length of each.
  std::atomic<bool> moving_ = false;
  std::atomic<std::int64_t> round_count_ = 0;
};

}  // namespace ostraca::configsvr
