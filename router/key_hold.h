#pragma once

#include "router/errand.h"
#include "server/cluster/key_hold_message.h"

namespace ostraca::router {

// The router's side of cluster::HoldKeys, for one write. Use it from one fiber.
class KeyHold {
 public:
  explicit KeyHold(const Namespace& ns) : request_{.ns = ns} {}
  ~KeyHold();  // Releases what is left, without waiting.
  KeyHold(const KeyHold&) = delete;
  KeyHold& operator=(const KeyHold&) = delete;

  // Waits until it has all the targets, and keeps them. Returns any error but the shards' requests
  // to start again. Call it once.
  std::optional<Error> take(std::vector<Target> targets);
  // Whether every shard has kept its hold until now.
  bool release();

 private:
  using Step = cluster::HoldKeys::Step;

  std::optional<Error> try_take(std::span<const Target> targets);
  void keep_renewing();
  bool ask_all(Step step);
  Document encode(Step step, ClusterTime version = {}) const;

  cluster::HoldKeys request_;
  std::vector<cluster::ReplicaSetClient*> shards_;  // That may have the hold.
  net::TaskGroup renewal_;
};

}  // namespace ostraca::router
