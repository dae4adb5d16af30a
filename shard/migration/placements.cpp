#include "shard/migration/placements.h"

#include <algorithm>

#include "server/cluster/config_messages.h"
#include "server/cluster/shard_identity.h"
#include "server/log.h"
#include "shard/index/documents.h"
#include "shard/index/spec.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

constexpr std::chrono::seconds kFirstLullPatience{1};
constexpr std::chrono::milliseconds kHoldPause{2};

void keep_indexes(Writer& writer, const Namespace& name, const std::vector<std::string>& kept) {
  const CatalogEntry& entry = writer.open(name);
  if (!entry.collection) return;
  Collection collection = *entry.collection;
  const auto unwanted = [&kept](const Index& index) {
    return !index.is_id() && std::ranges::count(kept, index.name) == 0;
  };
  if (std::erase_if(collection.indexes, unwanted) != 0)
    writer.set_collection(std::move(collection));
}

// What collMod changes: the options, and those of the indexes that both have. And the rollups.
void adopt_options(Writer& writer, const CatalogEntry& entry, const Definition& definition) {
  Collection collection = *entry.collection;
  collection.set_options(definition.options);
  assign_specs(collection.rollups, definition.rollups);
  for (const Document& spec : definition.indexes) {
    const auto index =
        std::ranges::find(collection.indexes, spec["name"].as_string(), &Index::name);
    if (index != collection.indexes.end() && equal(index->key_pattern(), spec["key"])) {
      *index = index->with_spec(spec);
    }
  }
  if (collection.encode().bytes() == entry.collection->encode().bytes()) return;
  writer.copy_collection(std::move(collection));
}

// With the gate closed. One that is just being taken shows as a pass.
bool has_key_holds(Engine& engine, const Namespace& name) {
  KeyHolds& holds = engine.transactions().key_holds();
  return std::ranges::count(engine.multi_writes().owners(name), &holds) != 0 ||
         !holds.admits_placement_change(name);
}

// A write that is running or has yet to arrive comes to no harm from a new version of the same
// placement, and ends with a drop anyway.
bool needs_lull(const CatalogEntry& entry, const SetCollectionPlacement& request) {
  if (!entry.tracked() || !entry.collection) return true;
  if (request.key.empty()) return false;
  if (request.definition && request.definition->uuid != entry.collection->uuid) return true;
  const Placement& placement = *entry.placement;
  if (placement.unsplittable != request.unsplittable || placement.owned != request.owned)
    return true;
  return entry.sharded() && !equal(placement.key->pattern(), request.key);
}

}  // namespace

// While the entry is frozen, the writes inside the gate are waiting for the very change that the
// caller is about to make, and have changed nothing. A freeze may also land during the wait, so the
// wait is cut short now and then to look again.
Lull::Lull(Engine& engine, const Namespace& name) {
  for (net::Duration patience = kFirstLullPatience; !engine.catalog().find(name).frozen();
       patience *= 2) {
    try {
      const net::TimeLimit limit(net::Clock::now() + patience, ErrorCode::kLockTimeout);
      closure_.emplace(engine.multi_writes(), name);
      while (!engine.transactions().key_holds().admits_placement_change(name)) {
        // A write that has a hold may have yet to pass the gate.
        closure_.reset();
        net::sleep_for(kHoldPause);
        closure_.emplace(engine.multi_writes(), name);
      }
      return;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kLockTimeout) throw;
    }
  }
}

void require_below_fence(const CatalogEntry& entry, const Namespace& name, ClusterTime fence) {
  if (!entry.placement || entry.placement->version < fence) return;
  fail(ErrorCode::kConflictingOperationInProgress, "the operation on {} has already ended",
       name.full());
}

const Index& require_shard_key_index(const CatalogEntry& entry, const Namespace& name) {
  if (!entry.collection || !entry.sharded()) {
    fail(ErrorCode::kNamespaceNotSharded, "{} is not sharded on this shard", name.full());
  }
  const Index* index = find_shard_key_index(*entry.collection, entry.placement->key->pattern());
  if (index == nullptr) {
    fail(ErrorCode::kIndexNotFound, "no index of {} supports its shard key", name.full());
  }
  return *index;
}

Placement next_placement(const CatalogEntry& entry, const SetCollectionPlacement& request) {
  Placement next{.version = request.version};
  if (request.key.empty()) return next;
  next.owned = request.owned;
  next.unsplittable = request.unsplittable;
  if (next.unsplittable) return next;
  next.key.emplace(request.key);
  if (entry.sharded()) {
    cluster::KeyRanges lost = entry.placement->owned;
    lost.subtract(request.owned);
    next.has_orphans = entry.placement->has_orphans || !lost.empty();
  }
  return next;
}

void freeze(Writer& writer, const Namespace& name, std::optional<cluster::KeyRange> only_leaving) {
  const CatalogEntry& entry = writer.open(name);
  Placement placement = entry.placement ? *entry.placement : Placement();
  placement.frozen = true;
  placement.leaving = std::move(only_leaving);
  writer.set_placement(name, std::move(placement));
}

void adopt_collection(Writer& writer, const Namespace& name, const Definition& definition) {
  const CatalogEntry& entry = writer.open(name);
  if (entry.collection) {
    if (entry.collection->uuid == definition.uuid) return adopt_options(writer, entry, definition);
    // The config primary checked for this, so a direct connection has made it in the meantime.
    log::warning("Replacing a collection {} that the cluster does not know", name.full());
  }
  Collection collection = writer.new_collection(name, definition.options, definition.uuid);
  writer.set_new_rollups(collection, definition.rollups);
  const bool has_id_index = !definition.options.has("timeseries");
  for (const Document& spec : definition.indexes) {
    collection.indexes.emplace_back(normalize_index_spec(spec, false, has_id_index),
                                    writer.new_table());
  }
  writer.copy_collection(std::move(collection));
}

void join_cluster(Engine& engine, Stamp& last_write, const JoinCluster& request) {
  const Namespace name("admin", "system.version");
  const Document identity{{"_id", cluster::kShardIdentityId},
                          {"shardName", request.shard},
                          {"clusterId", request.cluster_id},
                          {"configsvrConnectionString", request.config_servers}};
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(name);
    const std::optional<RecordId> id =
        entry.collection ? find_record_id(writer, *entry.collection, cluster::kShardIdentityId)
                         : std::nullopt;
    if (!id) {
      insert_document(writer, name, identity);
      return;
    }
    std::string value;
    const std::optional<DocumentView> stored = lock_record(writer, *entry.collection, *id, value);
    if (!stored || !(*stored)["clusterId"].identical(request.cluster_id)) {
      fail(ErrorCode::kIllegalOperation, "the replica set is a shard of another cluster");
    }
    // An earlier attempt came this far, and may have used another name.
    replace_document(writer, name, *id, *stored, identity);
  });
}

AwaitsShard::Reply awaits_shard(Engine& engine, const AwaitsShard& request) {
  engine.sequencer().wait_for_stamped(engine.sequencer().require_term());
  const auto awaits = [&request](const Ledger::Entry& prepared) {
    const DocumentView coordinator = Preparation::decode(prepared->details).coordinator;
    return cluster::ShardEntry::decode(coordinator).name == request.shard;
  };
  return {std::ranges::any_of(engine.ledger().list(Ledger::Stage::kPrepared), awaits)};
}

void leave_cluster(Engine& engine, Stamp& last_write, const LeaveCluster& request) {
  // A participant that has yet to hear of a commit can learn of it nowhere else.
  if (!engine.ledger().list(Ledger::Stage::kDecided).empty()) {
    fail(ErrorCode::kConflictingOperationInProgress,
         "another shard has yet to confirm a transaction that this one has committed");
  }
  const Namespace name("admin", "system.version");
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(name);
    if (!entry.collection) return;
    const std::optional<RecordId> id =
        find_record_id(writer, *entry.collection, cluster::kShardIdentityId);
    if (!id) return;
    std::string value;
    const std::optional<DocumentView> stored = lock_record(writer, *entry.collection, *id, value);
    if (stored && (*stored)["clusterId"].identical(request.cluster_id)) {
      erase_document(writer, name, *id, *stored);
    }
  });
}

void set_database_placement(Engine& engine, Stamp& last_write,
                            const SetDatabasePlacement& request) {
  Writer writer(engine, last_write);
  writer.run([&] {
    const DatabasePlacement before = writer.open_database(request.name);
    if (before.version >= request.version) return;
    writer.set_database(request.name,
                        {request.version, request.primary, before.primary && !request.primary});
  });
  if (request.primary) return;

  // No routed request can add to the lists now. A repeated request finishes what the first began.
  const auto views = engine.catalog().list_views(request.name);
  writer.run(views.size(), [&](std::size_t i) {
    const CatalogEntry& entry = writer.open(views[i]->name);
    if (entry.view && entry.database.version == request.version) writer.drop_view(views[i]->name);
  });
  const std::vector<CatalogEntry> entries = engine.catalog().list(request.name);
  writer.run(entries.size(), [&](std::size_t i) {
    const Namespace& name = entries[i].collection->name;
    const CatalogEntry& entry = writer.open(name);
    if (!entry.collection || entry.database.version != request.version) return;
    if (entry.placement && entry.placement->version > request.version) return;
    if (entry.placement) writer.set_placement(name, {.version = request.version});
    writer.drop_collection(name);
  });
  writer.run([&] {
    const DatabasePlacement database = writer.open_database(request.name);
    if (!database.dropping || database.version != request.version) return;
    writer.set_database(request.name, {.version = request.version});
    writer.events().add_database_drop(request.name);
  });
}

void set_collection_placement(Engine& engine, Stamp& last_write,
                              const SetCollectionPlacement& request) {
  const Namespace& name = request.ns;
  // A recipient loses nothing, and its running writes keep to the ranges that they began with. The
  // writes to the moving range must not wait for them. But a write that holds keys may have yet to
  // arrive, and if it were refused as stale, documents could change shards before it came again.
  std::optional<MultiWriteGate::Closure> no_new_holds;
  const CatalogEntry before = engine.catalog().find(name);
  if (before.placement && before.placement->receiving) {
    no_new_holds.emplace(engine.multi_writes(), name, std::defer_lock);
    if (has_key_holds(engine, name)) no_new_holds.reset();
  }
  std::optional<Lull> lull;
  if (!no_new_holds && needs_lull(before, request)) lull.emplace(engine, name);
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(name);
    if (entry.placement && entry.placement->version >= request.version) return;
    if (request.key.empty() && entry.tracked() && entry.collection) writer.drop_collection(name);
    if (request.definition) adopt_collection(writer, name, *request.definition);
    if (request.kept_indexes) keep_indexes(writer, name, *request.kept_indexes);
    writer.set_placement(name, next_placement(entry, request));
  });
}

}  // namespace ostraca::shard
