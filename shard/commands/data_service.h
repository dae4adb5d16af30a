#pragma once

#include <memory>

#include "server/commands/node.h"

namespace ostraca::shard {

class Engine;

// Serves the shared commands from one member's data.
std::unique_ptr<DataService> make_data_service(Engine& engine);

}  // namespace ostraca::shard
