#pragma once

#include <map>
#include <mutex>

#include "server/commands/context.h"
#include "server/commands/staging.h"

namespace ostraca::shard {

class Engine;

// The shard's side of server/commands/staging.h. Thread-safe.
class StagingArea {
 public:
  // Adds its command, and its duty as primary.
  StagingArea(Server& server, Engine& engine);

  void run(Context& context, const StagingRequest& request);

 private:
  void renew(const Namespace& name);
  void release(const Namespace& name);
  void drop_abandoned();

  Engine& engine_;
  std::mutex mutex_;
  std::map<Namespace, net::Deadline> leases_;
};

}  // namespace ostraca::shard
