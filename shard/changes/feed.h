#pragma once

#include "server/commands/query.h"

namespace ostraca::shard {

class Engine;

// DataService::open() for a change stream. `pipeline` is this member's part of the query's.
// Throws Error(ChangeStreamHistoryLost), as reading it may.
void open_change_stream(Engine& engine, const Context& context, Query& query,
                        const query::Pipeline& pipeline);

}  // namespace ostraca::shard
