#pragma once

#include "server/commands/write_request.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// DataService::write() on a shard. It returns once all is stamped; Node::conclude() waits.
WriteResult write(Engine& engine, Context& context, const WriteRequest& request);

}  // namespace ostraca::shard
