#pragma once

#include "shard/migration/copy_messages.h"
#include "shard/transaction/engine.h"

// Putting copies in the place of their originals. A retired collection leaves the catalog at once,
// but the cursors that are open on it can finish.
namespace ostraca::shard {

// Throws Error(ConflictingOperationInProgress) if the collection or its database has a version that
// ends the copying under this fence.
void require_still_copying(const CatalogEntry& entry, const Namespace& name, ClusterTime fence);

// The messages of the same names.
void switch_collection(Engine& engine, Stamp& last_write, const SwitchCollection& request);
void suspend_database(Engine& engine, Stamp& last_write, const SuspendDatabase& request);
void switch_database(Engine& engine, Stamp& last_write, const SwitchDatabase& request);
void discard_copies(Engine& engine, Stamp& last_write, const DiscardCopies& request);

}  // namespace ostraca::shard
