#include "shard/commands/statistics.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <map>

#include "proto/key.h"
#include "server/commands/administration.h"
#include "server/monitoring/monitoring.h"
#include "server/query/pipeline/monitoring_stages.h"
#include "server/server.h"
#include "shard/bucket/census.h"
#include "shard/catalog/listing.h"
#include "shard/catalog/owning.h"
#include "shard/catalog/view.h"
#include "shard/commands/data_service.h"
#include "shard/commands/routing.h"
#include "shard/index/spec.h"
#include "shard/migration/range_search.h"
#include "shard/planner/records.h"

namespace ostraca::shard {
namespace {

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
    const std::int64_t estimate = engine.approximate_bytes(collection.table) +
                                  engine.approximate_bytes(collection.segment_table);
    stored_bytes += estimate != 0 ? estimate : bytes;
    if (collection.series) stored_bytes += engine.approximate_bytes(collection.id_index().table);
    for (const Index& index : listed_indexes(collection)) {
      index_bytes +=
          bytes_by_index.emplace_back(index.clustered ? 0 : engine.approximate_bytes(index.table));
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

std::int64_t count_within(const ReadView& view, const cluster::KeyRanges& keys) {
  const CatalogEntry& entry = view.entry;
  const Index* index = find_shard_key_index(*entry.collection, entry.placement->key->pattern());
  if (index == nullptr) return 0;  // A recipient that is still building it has copied nothing.
  std::int64_t count = 0;
  search_ranges(view, entry.collection->name, keys, [&count](RecordStream records) {
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      count += std::ssize(batch);
    }
  });
  return count;
}

std::int64_t count_orphans(const ReadView& view) {
  const CatalogEntry& entry = view.entry;
  if (!entry.collection || !entry.sharded() || !entry.placement->has_orphans) return 0;
  cluster::KeyRanges foreign = cluster::KeyRanges::all();
  foreign.subtract(entry.placement->owned);
  return count_within(view, foreign);
}

std::int64_t count_owned(const Engine& engine, const ReadView& view) {
  const CatalogEntry& entry = view.entry;
  if (!entry.collection) return 0;
  const std::int64_t stored = entry.collection->totals->documents;
  if (!entry.sharded()) return stored;
  // The totals are newer than the view, and a move may have begun since.
  const bool unchanged = engine.catalog().find(entry.collection->name).placement == entry.placement;
  return unchanged && !entry.placement->has_orphans ? stored
                                                    : count_within(view, entry.placement->owned);
}

// Clients look for the collection in config.collections under bucketsNs.
Document series_stats(const ReadView& view, Value owned_measurements) {
  const Collection& collection = *view.entry.collection;
  Census census;
  net::run_blocking([&] { census = take_census(view.snapshot, collection); });
  const std::int64_t average = census.bucket_bytes / std::max<std::int64_t>(census.buckets, 1);
  return {{"bucketsNs", collection.name.full()},
          {"bucketCount", Value::narrowest(census.buckets)},
          {"avgBucketSize", Value::narrowest(average)},
          {"numActiveBuckets", Value::narrowest(census.fresh_buckets)},
          {"seriesCount", Value::narrowest(census.series)},
          {"measurementCount", owned_measurements}};
}

// A collection that does not exist has zeros.
void add_storage_stats(Builder& out, const Engine& engine, const ReadView& view,
                       std::int64_t scale) {
  const Sizes sizes = measure(engine, {&view.entry, 1});
  const auto scaled = [scale](std::int64_t bytes) { return Value::narrowest(bytes / scale); };
  out.add("size", scaled(sizes.data_bytes));
  const Value count = Value::narrowest(count_owned(engine, view));
  if (view.entry.collection && view.entry.collection->series) {
    out.add("timeseries", series_stats(view, count));
  } else {
    out.add("count", count);
    if (sizes.documents > 0) {
      out.add("avgObjSize", Value::narrowest(sizes.data_bytes / sizes.documents));
    }
  }
  out.add("numOrphanDocs", Value::narrowest(count_orphans(view)));
  out.add("storageSize", scaled(sizes.stored_bytes));
  const bool capped = view.entry.collection && view.entry.collection->is_capped();
  out.add("capped", capped);
  if (capped) {
    const Fields options(view.entry.collection->options, "options");
    out.add("max", Value::narrowest(options.optional_integer("max").value_or(0)));
    out.add("maxSize", scaled(options.integer("size")));
  }

  std::span<const Index> indexes;
  if (view.entry.collection) indexes = listed_indexes(*view.entry.collection);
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

// Of the documents from "min" up to "max" in an index that starts with "keyPattern".
Sizes measure_range(const ReadView& view, const Arguments& args, bool only_owned) {
  if (view.entry.collection->series) unsupported("the size of a range of a time-series collection");
  const DocumentView min = args.document("min");
  Builder ascending;
  for (const Element& field : min) ascending.add(field.name, 1);
  const DocumentView given = args.document_or_empty("keyPattern");
  const Index* index =
      find_shard_key_index(*view.entry.collection, given.empty() ? ascending.finish_view() : given);
  if (index == nullptr) fail(ErrorCode::kOperationFailed, "No index serves this range");

  const auto encode = [](DocumentView bound) {
    std::string key;
    for (const Element& field : bound) append_key(key, field.value);
    return key;
  };
  const std::string from = encode(min);
  const std::string to = encode(args.document("max"));
  Sizes sizes;
  if (from >= to) return sizes;
  RecordStream records =
      find_records_in_range(view.snapshot, view.entry.collection, *index, from, to);
  for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
    for (const Record& record : batch) {
      if (only_owned && !is_owned(view.entry, record.document)) continue;
      ++sizes.documents;
      sizes.data_bytes += static_cast<std::int64_t>(record.document.byte_size());
    }
  }
  return sizes;
}

double ratio(double amount, std::int64_t divisor) {
  return divisor == 0 ? 0 : amount / static_cast<double>(divisor);
}

}  // namespace

Document LocalData::collection_stats(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  const std::int64_t scale = query::parse_scale(args);
  const ReadView view = read_routed(engine_, context, name);
  view.entry.refuse_view();
  Builder reply;
  reply.add("ns", name.full());
  add_storage_stats(reply, engine_, view, scale);
  return reply.finish();
}

Document run_coll_stats_stage(Engine& engine, Server& server, const Namespace& name,
                              const ReadView& view, DocumentView options) {
  const auto spec = query::CollStatsSpec::parse(options);
  if (spec.needs_collection()) view.entry.require_collection(name);

  Builder row;
  row.add("ns", name.full()).add("host", server.monitoring().host).add("localTime", Date::now());
  if (spec.latency) {
    row.add("latencyStats", server.monitoring().usage.of(name).as_latency_stats(spec.histograms));
  }
  if (spec.storage_scale) {
    add_storage_stats(row.open_document("storageStats"), engine, view, *spec.storage_scale);
    row.close();
  }
  if (spec.count) row.add("count", Value::narrowest(count_owned(engine, view)));
  if (spec.scans) {
    const Totals& totals = *view.entry.collection->totals;
    const std::int64_t scans = totals.scans;
    row.open_document("queryExecStats").open_document("collectionScans");
    row.add("total", scans + totals.tailable_scans).add("nonTailable", scans).close().close();
  }
  return row.finish();
}

Document data_size(Engine& engine, Context& context, const Arguments& args) {
  const net::Deadline began = net::Clock::now();
  const ReadView view = read_routed(engine, context, check_data_size(args));
  view.entry.refuse_view();
  Sizes sizes;
  if (view.entry.collection && !args.document_or_empty("min").empty()) {
    sizes = measure_range(view, args, context.route.has_value());
  } else if (view.entry.collection) {
    sizes.documents = view.entry.collection->totals->documents;
    sizes.data_bytes = view.entry.collection->totals->bytes;
  }
  return {{"size", sizes.data_bytes},
          {"numObjects", sizes.documents},
          {"millis", std::int64_t{(net::Clock::now() - began) / std::chrono::milliseconds(1)}},
          {"estimate", view.entry.collection ? Value(args.flag("estimate")) : Value()}};
}

Document catalog_stats(const Engine& engine) {
  int collections = 0;
  int capped = 0;
  int clustered = 0;
  int time_series = 0;
  int views = 0;
  int internal_collections = 0;
  int internal_views = 0;
  for (const CatalogEntry& entry : engine.catalog().list()) {
    const Collection& collection = *entry.collection;
    const Namespace& name = collection.name;
    const bool internal = is_internal_database(name.database());
    if (name.collection() == kViewsCollection) {
      (internal ? internal_views : views) += static_cast<int>(collection.totals->documents);
    }
    if (internal || name.collection().starts_with("system.")) {
      ++internal_collections;
      continue;
    }
    ++collections;
    if (collection.is_capped()) ++capped;
    if (collection.is_clustered()) ++clustered;
    if (collection.series) ++time_series;
  }
  return {{"collections", collections},
          {"capped", capped},
          {"clustered", clustered},
          {"timeseries", time_series},
          {"views", views},
          {"internalCollections", internal_collections},
          {"internalViews", internal_views}};
}

Document LocalData::database_stats(Context& context, const Arguments& args) {
  const std::int64_t scale = query::parse_scale(args);
  const auto scaled = [scale](auto bytes) { return ratio(static_cast<double>(bytes), scale); };
  const std::vector<CatalogEntry> entries = engine_.catalog().list(args.database());
  const Sizes sizes = measure(engine_, entries);

  Builder reply;
  reply.add("db", args.database()).add("collections", std::int64_t{std::ssize(entries)});
  reply.add("views", std::int64_t{std::ssize(engine_.catalog().list_views(args.database()))});
  reply.add("objects", sizes.documents);
  reply.add("avgObjSize", ratio(static_cast<double>(sizes.data_bytes), sizes.documents));
  reply.add("dataSize", scaled(sizes.data_bytes)).add("storageSize", scaled(sizes.stored_bytes));
  reply.add("indexes", std::int64_t{std::ssize(sizes.bytes_by_index)});
  reply.add("indexSize", scaled(sizes.index_bytes)).add("totalSize", scaled(sizes.total_bytes()));
  if (args.flag("freeStorage")) {
    // Files are rewritten whole, so none holds space for reuse.
    reply.add("freeStorageSize", 0.0).add("indexFreeStorageSize", 0.0);
    reply.add("totalFreeStorageSize", 0.0);
  }
  reply.add("scaleFactor", scale);
  struct statvfs disk{};
  if (statvfs(context.server.options().db_path.c_str(), &disk) == 0) {
    reply.add("fsUsedSize", scaled((disk.f_blocks - disk.f_bavail) * disk.f_frsize));
    reply.add("fsTotalSize", scaled(disk.f_blocks * disk.f_frsize));
  }
  return reply.finish();
}

std::vector<Document> LocalData::list_databases(Context& /*context*/) {
  std::map<std::string, std::vector<CatalogEntry>> databases{
      {"admin", {}}, {"config", {}}, {"local", {}}};
  for (CatalogEntry& entry : engine_.catalog().list()) {
    const std::string database(entry.collection->name.database());
    databases[database].push_back(std::move(entry));
  }
  std::vector<Document> rows;
  for (const auto& [name, entries] : databases) {
    rows.push_back(Document{{"name", name},
                            {"sizeOnDisk", measure(engine_, entries).total_bytes()},
                            {"empty", entries.empty()}});
  }
  return rows;
}

}  // namespace ostraca::shard
