#pragma once

#include <optional>

#include "shard/migration/load_messages.h"
#include "shard/migration/messages.h"
#include "shard/transaction/multi_write_gate.h"
#include "shard/transaction/writer.h"

// How a shard takes in what the config primary decides.
namespace ostraca::shard {

// Keeps routed multi-document writes away from a collection while it lives. Hold one to change a
// placement: a write that went stale half-way could not say which documents it had done.
class Lull {
 public:
  Lull(Engine& engine, const Namespace& name);

 private:
  std::optional<MultiWriteGate::Closure> closure_;
};

// Throws Error(ConflictingOperationInProgress) if the operation with this fence has ended.
void require_below_fence(const CatalogEntry& entry, const Namespace& name, ClusterTime fence);
// Throws unless the collection is sharded and has an index that starts with its key.
const Index& require_shard_key_index(const CatalogEntry& entry, const Namespace& name);

Placement next_placement(const CatalogEntry& entry, const SetCollectionPlacement& request);

// Inside a step: makes routed requests wait until the next SetCollectionPlacement.
void freeze(Writer& writer, const Namespace& name,
            std::optional<cluster::KeyRange> only_leaving = std::nullopt);
// Inside a step: creates the collection, unless it is here with the same uuid.
void adopt_collection(Writer& writer, const Namespace& name, const Definition& definition);

// The messages of the same names.
void join_cluster(Engine& engine, Stamp& last_write, const JoinCluster& request);
AwaitsShard::Reply awaits_shard(Engine& engine, const AwaitsShard& request);
void leave_cluster(Engine& engine, Stamp& last_write, const LeaveCluster& request);
void set_database_placement(Engine& engine, Stamp& last_write, const SetDatabasePlacement& request);
void set_collection_placement(Engine& engine, Stamp& last_write,
                              const SetCollectionPlacement& request);

}  // namespace ostraca::shard
