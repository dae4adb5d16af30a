#include "shard/commands/routing.h"

#include <algorithm>

#include "server/commands/rename_request.h"
#include "shard/transaction/transaction.h"

namespace ostraca::shard {
namespace {

bool is_versioned(const Context& context) { return context.route && context.route->version; }

[[noreturn]] void fail_stale(const Namespace& name) {
  throw Error(ErrorCode::kStaleConfig,
              fmt::format("the router and this shard differ on the placement of {}", name.full()),
              Document{{"ns", name.full()}});
}

void require_version(const Context& context, const Namespace& name, const CatalogEntry& entry) {
  if (entry.routing_version() != context.route->version) fail_stale(name);
}

bool is_wholly_frozen(const CatalogEntry& entry) {
  return entry.frozen() && !entry.placement->leaving;
}

}  // namespace

const CatalogEntry& open_routed(Writer& writer, const Context& context, const Namespace& name) {
  const CatalogEntry& entry = writer.open(name);
  if (!is_versioned(context)) return entry;
  if (entry.frozen()) writer.retry_after_catalog_change(name);
  require_version(context, name, entry);
  return entry;
}

const CatalogEntry& open_routed_for_one(Writer& writer, const Context& context,
                                        const Namespace& name) {
  const CatalogEntry& entry = writer.open(name);
  if (!is_versioned(context)) return entry;
  if (is_wholly_frozen(entry)) writer.retry_after_catalog_change(name);
  require_version(context, name, entry);
  return entry;
}

void require_staying(Writer& writer, const Context& context, const CatalogEntry& entry,
                     DocumentView document) {
  if (!entry.frozen() || !is_versioned(context) || !entry.collection) return;
  const Placement& placement = *entry.placement;
  if (placement.leaving && !placement.leaving->contains(placement.key->key_of(document))) return;
  writer.retry_after_catalog_change(entry.collection->name);
}

const CatalogEntry& open_beside_routed(Writer& writer, const Context& context,
                                       const Namespace& name) {
  const CatalogEntry& entry = writer.open(name);
  if (!is_versioned(context)) return entry;
  if (entry.frozen()) writer.retry_after_catalog_change(name);
  if (entry.tracked() || !entry.database.primary) fail_stale(name);
  return entry;
}

ReadView read_routed(Engine& engine, const Context& context, const Namespace& name) {
  ReadView view = engine.read(name);
  if (!is_versioned(context)) return view;
  while (is_wholly_frozen(view.entry)) {
    engine.wait_for_catalog_change(name, view.entry.changed_at);
    view = engine.read(name);
  }
  require_version(context, name, view.entry);
  return view;
}

ReadView read_routed_at(Engine& engine, const Context& context, const Namespace& name,
                        ClusterTime time) {
  // This comes first because it may wait for the time, and the placement may change meanwhile.
  ReadView view = engine.read_at(name, time);
  check_past_route(engine, context, name, view.entry);
  return view;
}

void check_past_route(Engine& engine, const Context& context, const Namespace& name,
                      const CatalogEntry& then) {
  if (!is_versioned(context)) return;
  if (!context.route->historic) {
    return require_same_placement(then, read_routed(engine, context, name).entry, name);
  }
  // Another shard may have had a new shard key by then, and ranges of two keys cannot be compared.
  if (is_wholly_frozen(then)) {
    fail(ErrorCode::kSnapshotUnavailable, "{} was changing shards at the time to read at",
         name.full());
  }
}

Ownership ownership_for(const Context& context, const CatalogEntry& entry) {
  if (!is_versioned(context) || !entry.sharded()) return {};
  const std::shared_ptr<const Placement>& placement = entry.placement;
  if (!context.route->ranges && !placement->has_orphans) return {};
  std::shared_ptr<const cluster::ShardKey> key(placement, &*placement->key);
  if (!context.route->ranges) return {std::move(key), {placement, &placement->owned}};
  auto ranges =
      std::make_shared<cluster::KeyRanges>(cluster::KeyRanges::decode(*context.route->ranges));
  ranges->intersect(placement->owned);
  return {std::move(key), std::move(ranges)};
}

void require_uuid(Engine& engine, const Namespace& name, const CatalogEntry& entry, Uuid uuid) {
  if (entry.collection && entry.collection->uuid == uuid) return;
  const std::vector<CatalogEntry> entries = engine.catalog().list(name.database());
  const auto holder = std::ranges::find(
      entries, uuid, [](const CatalogEntry& other) { return other.collection->uuid; });
  fail_uuid_mismatch(
      name, uuid,
      holder == entries.end() ? Value::null() : Value(holder->collection->name.collection()));
}

}  // namespace ostraca::shard
