#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "server/net/sync.h"
#include "shard/migration/messages.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

class Transfer;

// The ranges that other shards are pulling from this one, at most one for each collection. They
// live in memory, so a step-down or a long silence fails the move. Thread-safe.
class Donor {
 public:
  explicit Donor(Engine& engine);
  ~Donor();

  // Returns the encoded PullRange::Reply.
  Document serve(const PullRange& request, Stamp& last_write);
  // Forgets the collection's transfer if its fence is below this version.
  void end(const Namespace& name, ClusterTime version);

  // The primary duty: forgets transfers whose recipients fall silent, and all of them at its end.
  void run();

 private:
  struct Idle {
    std::unique_ptr<Transfer> transfer;
    net::Deadline expiry;
  };

  std::unique_ptr<Transfer> take(const PullRange& request);

  Engine& engine_;
  std::mutex mutex_;
  net::Condition added_;
  std::map<Namespace, Idle> idle_;  // A transfer is taken out while it serves a request.
};

}  // namespace ostraca::shard
