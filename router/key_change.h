#pragma once

#include "router/write_channel.h"

namespace ostraca::router {

// Runs one statement that its shard has refused with kWouldChangeOwningShard: in one transaction,
// that shard gives the document up and the new owner inserts it. The transaction is the client's,
// or else one of the router's own, which also records the outcome of a retryable write.
// The result is the statement's, and may be StaleConfig.
WriteResult change_owning_shard(WriteChannel& channel, WritePart statement, Route route);

}  // namespace ostraca::router
