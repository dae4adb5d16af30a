#pragma once

#include "server/commands/command.h"
#include "shard/transaction/engine.h"

// The commands that look after one member's own copy of the data.
namespace ostraca::shard {

// dbHash, which routers lack.
void add_maintenance_commands(CommandTable& table, Engine& engine);

}  // namespace ostraca::shard
