#pragma once

#include "server/server.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Deletes the documents that TTL indexes say have expired. For Engine::add_primary_duty().
// It sleeps until the earliest expiry, or until a TTL index or a definition is written.
void expire_documents(Server& server, Engine& engine);

}  // namespace ostraca::shard
