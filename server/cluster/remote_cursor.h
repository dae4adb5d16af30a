#pragma once

#include <memory>

#include "server/cluster/replica_set_client.h"
#include "server/query/source.h"

namespace ostraca::cluster {

// The rows of a successful reply that holds a cursor, with their sort keys if it has any. Later
// batches come from the member that answered. Dropped early, it kills the cursor without waiting.
// It may move between loops, but must be used and destroyed in fibers.
// For a cursor that awaits data, each getMore waits until what `await_until` then holds.
std::unique_ptr<query::Source> make_remote_cursor(ReplicaSetClient& client, RemoteReply reply,
                                                  const net::Deadline* await_until = nullptr);

// The same, but if the member is lost, the rows end there and `cut_short` is set.
std::unique_ptr<query::Source> make_dispensable_cursor(ReplicaSetClient& client, RemoteReply reply,
                                                       bool& cut_short);

}  // namespace ostraca::cluster
