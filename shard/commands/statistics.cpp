#include "shard/commands/statistics.h"

#include <sys/statvfs.h>

#include <map>

#include "server/server.h"
#include "shard/commands/routing.h"
#include "shard/index/spec.h"
#include "shard/planner/records.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kCountTakesNoOptions{31170};

struct Sizes {
  std::int64_t documents = 0;
  std::int64_t data_bytes = 0;
  std::int64_t stored_bytes = 0;
  std::int64_t index_bytes = 0;
  std::vector<std::int64_t> bytes_by_index;

  std::int64_t total_bytes() const { return stored_bytes + index_bytes; }

  // It may read the disk.
  void add(const Engine& engine, const Collection& collection) {
    const std::int64_t bytes = collection.totals->bytes;
    documents += collection.totals->documents;
    data_bytes += bytes;
    // The store's estimate overlooks a table that is smaller than its blocks.
    const std::int64_t estimate = engine.approximate_bytes(collection.table);
    stored_bytes += estimate != 0 ? estimate : bytes;
    for (const Index& index : collection.indexes) {
      index_bytes += bytes_by_index.emplace_back(engine.approximate_bytes(index.table));
    }
  }
};

Sizes measure(const Engine& engine, std::span<const CatalogEntry> entries) {
  Sizes sizes;
  net::run_blocking([&] {
    for (const CatalogEntry& entry : entries) {
      net::check_interrupt();
      if (entry.collection) sizes.add(engine, *entry.collection);
    }
  });
  return sizes;
}

std::int64_t scale_of(const Fields& options) {
  const std::int64_t scale = options.optional_integer("scale").value_or(1);
  if (scale < 1) fail(ErrorCode::kBadValue, "scale must be at least 1, not {}", scale);
  return scale;
}

std::int64_t count_orphans(const ReadView& view) {
  const CatalogEntry& entry = view.entry;
  if (!entry.collection || !entry.sharded() || !entry.placement->has_orphans) return 0;
  const Index* index = find_shard_key_index(*entry.collection, entry.placement->key->pattern());
  if (index == nullptr) return 0;  // A recipient that is still building it has copied nothing.
  cluster::KeyRanges foreign = cluster::KeyRanges::all();
  foreign.subtract(entry.placement->owned);
  std::int64_t orphans = 0;
  for (const cluster::KeyRange& range : foreign.ranges()) {
    RecordStream records =
        find_records_in_range(view.snapshot, entry.collection, *index, range.min, range.max);
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      orphans += std::ssize(batch);
    }
  }
  return orphans;
}

// A collection that does not exist has zeros.
void add_storage_stats(Builder& out, const Engine& engine, const ReadView& view,
                       std::int64_t scale) {
  const Sizes sizes = measure(engine, {&view.entry, 1});
  const auto scaled = [scale](std::int64_t bytes) { return Value::narrowest(bytes / scale); };
  out.add("size", scaled(sizes.data_bytes)).add("count", Value::narrowest(sizes.documents));
  if (sizes.documents > 0) {
    out.add("avgObjSize", Value::narrowest(sizes.data_bytes / sizes.documents));
  }
  out.add("numOrphanDocs", Value::narrowest(count_orphans(view)));
  out.add("storageSize", scaled(sizes.stored_bytes)).add("capped", false);

  std::span<const Index> indexes;
  if (view.entry.collection) indexes = view.entry.collection->indexes;
  out.add("nindexes", Value::narrowest(std::ssize(indexes))).open_array("indexBuilds");
  for (const Index& index : indexes) {
    if (!index.ready) out.push(index.name);
  }
  out.close().add("totalIndexSize", scaled(sizes.index_bytes)).open_document("indexSizes");
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    out.add(indexes[i].name, scaled(sizes.bytes_by_index[i]));
  }
  out.close().add("totalSize", scaled(sizes.total_bytes()));
  out.add("scaleFactor", Value::narrowest(scale));
}

double ratio(double amount, std::int64_t divisor) {
  return divisor == 0 ? 0 : amount / static_cast<double>(divisor);
}

}  // namespace

Document collection_stats(Engine& engine, Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  const std::int64_t scale = scale_of(args);
  Builder reply;
  reply.add("ns", name.full());
  add_storage_stats(reply, engine, read_routed(engine, context, name), scale);
  return reply.finish();
}

Document run_coll_stats_stage(Engine& engine, const Options& options, const Namespace& name,
                              const ReadView& view, DocumentView spec) {
  const Fields fields(spec, "$collStats");
  fields.allow_only({"storageStats", "count", "latencyStats", "queryExecStats"});
  for (const std::string_view lacking : {"latencyStats", "queryExecStats"}) {
    if (fields.has(lacking)) unsupported(fmt::format("$collStats.{}", lacking));
  }
  if (!fields.document_or_empty("count").empty()) {
    fail(kCountTakesNoOptions, "$collStats.count must be an empty object");
  }
  const Fields storage(fields.document_or_empty("storageStats"), "$collStats.storageStats");
  const std::int64_t scale = scale_of(storage.allow_only({"scale"}));
  if (!view.entry.collection && (fields.has("storageStats") || fields.has("count"))) {
    fail(ErrorCode::kNamespaceNotFound, "Collection [{}] not found.", name.full());
  }

  Builder row;
  row.add("ns", name.full()).add("host", fmt::format("{}:{}", net::host_name(), options.port));
  row.add("localTime", Date::now());
  if (fields.has("storageStats")) {
    add_storage_stats(row.open_document("storageStats"), engine, view, scale);
    row.close();
  }
  if (fields.has("count")) {
    row.add("count", Value::narrowest(view.entry.collection->totals->documents));
  }
  return row.finish();
}

Document database_stats(Engine& engine, Context& context, const Arguments& args) {
  if (args.flag("freeStorage")) unsupported("dbStats.freeStorage");
  const std::int64_t scale = scale_of(args);
  const auto scaled = [scale](auto bytes) { return ratio(static_cast<double>(bytes), scale); };
  const std::vector<CatalogEntry> entries = engine.catalog().list(args.database());
  const Sizes sizes = measure(engine, entries);

  Builder reply;
  reply.add("db", args.database()).add("collections", std::int64_t{std::ssize(entries)});
  reply.add("views", std::int64_t{0}).add("objects", sizes.documents);
  reply.add("avgObjSize", ratio(static_cast<double>(sizes.data_bytes), sizes.documents));
  reply.add("dataSize", scaled(sizes.data_bytes)).add("storageSize", scaled(sizes.stored_bytes));
  reply.add("indexes", std::int64_t{std::ssize(sizes.bytes_by_index)});
  reply.add("indexSize", scaled(sizes.index_bytes)).add("totalSize", scaled(sizes.total_bytes()));
  reply.add("scaleFactor", scale);
  struct statvfs disk{};
  if (statvfs(context.server.options().db_path.c_str(), &disk) == 0) {
    reply.add("fsUsedSize", scaled((disk.f_blocks - disk.f_bavail) * disk.f_frsize));
    reply.add("fsTotalSize", scaled(disk.f_blocks * disk.f_frsize));
  }
  return reply.finish();
}

std::vector<Document> list_databases(Engine& engine, Context& /*context*/) {
  std::map<std::string, std::vector<CatalogEntry>> databases;
  for (CatalogEntry& entry : engine.catalog().list()) {
    const std::string database(entry.collection->name.database());
    databases[database].push_back(std::move(entry));
  }
  std::vector<Document> rows;
  for (const auto& [name, entries] : databases) {
    rows.push_back(Document{
        {"name", name}, {"sizeOnDisk", measure(engine, entries).total_bytes()}, {"empty", false}});
  }
  return rows;
}

}  // namespace ostraca::shard
