#pragma once

#include "server/commands/query.h"
#include "shard/transaction/engine.h"

// DataService's members of the same names, on a shard.
namespace ostraca::shard {

void open(Engine& engine, Context& context, Query& query);
Document explain(Engine& engine, Context& context, const Arguments& args, Query& query,
                 query::Verbosity verbosity);

}  // namespace ostraca::shard
