#pragma once

#include "server/commands/context.h"
#include "shard/planner/ownership.h"
#include "shard/transaction/writer.h"

// The shard's side of the placement protocol. A request whose route has a version waits while the
// entry is frozen, and gets Error(StaleConfig) unless that is the entry's routing version. One
// without a version, such as a direct connection's, is not checked and sees every document.
namespace ostraca::shard {

// Writer::open() with that check, inside a step.
const CatalogEntry& open_routed(Writer& writer, const Context& context, const Namespace& name);
// The same for a step that changes one document, and passes each version of it to
// require_staying().
const CatalogEntry& open_routed_for_one(Writer& writer, const Context& context,
                                        const Namespace& name);
// Runs the step again after the move if the document is in a range that is being handed over.
void require_staying(Writer& writer, const Context& context, const CatalogEntry& entry,
                     DocumentView document);
// For a command's second name, of which the route has no version. It must be an unsharded name of
// this shard.
const CatalogEntry& open_beside_routed(Writer& writer, const Context& context,
                                       const Namespace& name);

// Engine::read() with that check.
ReadView read_routed(Engine& engine, const Context& context, const Namespace& name);
// Engine::read_at() likewise. Throws Error(SnapshotUnavailable) if the version was another then.
ReadView read_routed_at(Engine& engine, const Context& context, const Namespace& name,
                        ClusterTime time);
// Only that check, for an entry of the past.
void check_past_route(Engine& engine, const Context& context, const Namespace& name,
                      const CatalogEntry& then);

// The documents that the request may touch: those that the shard owns, within Route::ranges.
// It filters nothing unless the shard has orphans or the route has ranges.
Ownership ownership_for(const Context& context, const CatalogEntry& entry);

// For a command's collectionUUID. Throws Error(CollectionUUIDMismatch).
void require_uuid(Engine& engine, const Namespace& name, const CatalogEntry& entry, Uuid uuid);

}  // namespace ostraca::shard
