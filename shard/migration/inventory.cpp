#include "shard/migration/inventory.h"

#include "shard/planner/records.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kMaxSampleBytes = std::size_t{8} << 20;

}  // namespace

// Each shard has a profile of its own.
bool follows_database(const CatalogEntry& entry) {
  const Namespace& name = entry.collection->name;
  return !entry.tracked() && !is_name_of_copy(name) && name.collection() != "system.profile";
}

TakeInventory::Reply take_inventory(const Engine& engine, const TakeInventory& request) {
  const Catalog& catalog = engine.catalog();
  TakeInventory::Reply reply{.database = catalog.find_database(request.database)};
  const auto add = [&reply](const CatalogEntry& entry) {
    if (entry.collection) reply.collections.push_back({entry, entry.collection->totals->documents});
  };
  if (!request.collection.empty()) {
    add(catalog.find({request.database, request.collection}));
    return reply;
  }
  for (const CatalogEntry& entry : catalog.list(request.database)) add(entry);
  for (const auto& view : catalog.list_views(request.database)) reply.views.push_back(*view);
  return reply;
}

SampleKeys::Reply sample_keys(const Engine& engine, const SampleKeys& request) {
  const ReadView view = engine.read(request.ns);
  view.entry.require_collection(request.ns);
  const cluster::ShardKey key(request.key);
  SampleKeys::Reply reply;
  net::run_blocking([&] {
    RecordStream records = find_records(view.snapshot, view.entry.collection, {});
    std::size_t bytes = 0;
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      for (const Record& record : batch) {
        if (random_bits() % static_cast<std::uint64_t>(request.one_in) != 0) continue;
        Document bound = key.bound_of(record.document);
        bytes += bound.byte_size();
        if (bytes > kMaxSampleBytes) return;
        reply.bounds.push_back(std::move(bound));
      }
    }
  });
  return reply;
}

}  // namespace ostraca::shard
