#pragma once

#include "server/commands/command.h"
#include "shard/transaction/engine.h"

// DataService's members of the same names, on a shard.
namespace ostraca::shard {

Document convert_to_capped(Engine& engine, Context& context, const Arguments& args);
Document clone_as_capped(Engine& engine, Context& context, const Arguments& args);

}  // namespace ostraca::shard
