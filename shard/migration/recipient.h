#pragma once

#include "shard/migration/arrivals.h"
#include "shard/migration/messages.h"
#include "shard/migration/orphans.h"

namespace ostraca::shard {

// The message of that name, from a fiber. What it has copied stays hidden, as orphans, until the
// config primary publishes the outcome.
void receive_range(Engine& engine, OrphanCleaner& cleaner, Arrivals& arrivals, Stamp& last_write,
                   const ReceiveRange& request);

}  // namespace ostraca::shard
