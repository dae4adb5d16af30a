#pragma once

#include <string_view>

#include "proto/namespace.h"
#include "server/net/task.h"

namespace ostraca::shard {

class Engine;

// Held while a shard takes in a change that the config servers have committed. Routers may have the
// new version already, and their requests are refused until this shard has it too. Among them may
// be a transaction that the change is waiting for. So for as long as this lives, the open
// transactions that write the collection or database are aborted every half a second.
// Make it on an event loop.
class Eviction {
 public:
  Eviction(Engine& engine, const Namespace& name);
  Eviction(Engine& engine, std::string_view database);

 private:
  net::TaskGroup task_;
};

}  // namespace ostraca::shard
