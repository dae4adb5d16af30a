#include "shard/migration/load.h"

#include <algorithm>

#include "server/query/match/filter.h"
#include "shard/migration/placements.h"
#include "shard/migration/range_search.h"

namespace ostraca::shard {
namespace {

// Far below the least chunk size. Leaving these out keeps a report of many collections short.
constexpr std::int64_t kTinyBytes = std::int64_t{32} << 10;

std::int64_t owned_bytes(Engine& engine, const CatalogEntry& entry) {
  const Collection& collection = *entry.collection;
  if (!entry.placement->has_orphans) return collection.totals->bytes;
  const ReadView view = engine.read(collection.name);
  std::int64_t bytes = collection.totals->bytes;
  if (!view.entry.sharded()) return bytes;
  cluster::KeyRanges foreign = cluster::KeyRanges::all();
  foreign.subtract(view.entry.placement->owned);
  net::run_blocking([&] {
    weigh_ranges(view, collection.name, foreign, Direction::kAscending,
                 [&bytes](DocumentView, std::int64_t orphaned) {
                   bytes -= orphaned;
                   return true;
                 });
  });
  return std::max<std::int64_t>(bytes, 0);
}

class Measurement {
 public:
  Measurement(const cluster::ShardKey& key, const MeasureRange& request)
      : key_(key), request_(request) {}

  // False once it is complete.
  bool add(DocumentView document, std::int64_t bytes) {
    Document bound = key_.bound_of(document);
    if (!last_.empty() && !equal(bound, last_)) try_cut(request_.from_top ? last_ : bound);
    last_ = std::move(bound);
    bytes_ += bytes;
    return !is_complete();
  }

  MeasureRange::Reply result() const {
    return is_complete() ? cut_ : MeasureRange::Reply{.bytes = bytes_};
  }

 private:
  bool is_complete() const { return !cut_.bound.empty() && bytes_ > request_.max_bytes; }

  void try_cut(const Document& bound) {
    if (bound.byte_size() > cluster::kMaxBoundBytes) return;
    // MaxKey values lie in the last chunk, but as a bound they are its end.
    if (key_.key_of_bound(bound) != cluster::kKeyLimit) cut_ = {bound, bytes_};
  }

  const cluster::ShardKey& key_;
  const MeasureRange& request_;
  Document last_;
  std::int64_t bytes_ = 0;
  MeasureRange::Reply cut_;
};

}  // namespace

ReportLoad::Reply report_load(Engine& engine, const ReportLoad& request) {
  const std::vector<CatalogEntry> entries =
      request.ns ? std::vector{engine.catalog().find(*request.ns)} : engine.catalog().list();
  ReportLoad::Reply reply;
  for (const CatalogEntry& entry : entries) {
    net::cooperate();
    if (!entry.collection || !entry.sharded()) continue;
    const ClusterTime version = entry.placement->version;
    KeySampler::Window window;
    if (!request.ns) window = entry.collection->totals->touches.take(version);
    const std::int64_t bytes = owned_bytes(engine, entry);
    if (bytes < kTinyBytes && window.bounds.empty()) continue;
    reply.collections.push_back(
        {entry.collection->name, version, bytes, window.per_second, std::move(window.bounds)});
  }
  return reply;
}

MeasureRange::Reply measure_range(Engine& engine, const MeasureRange& request) {
  const ReadView view = engine.read(request.ns);
  require_shard_key_index(view.entry, request.ns);
  Measurement measurement(*view.entry.placement->key, request);
  net::run_blocking([&] {
    weigh_ranges(view, request.ns, cluster::KeyRanges(request.range),
                 request.from_top ? Direction::kDescending : Direction::kAscending,
                 [&](DocumentView document, std::int64_t bytes) {
                   return measurement.add(document, bytes);
                 });
  });
  return measurement.result();
}

void sample_touch(const CatalogEntry& entry, DocumentView document) {
  const Placement& placement = *entry.placement;
  entry.collection->totals->touches.add(placement.version, placement.key->bound_of(document));
}

void sample_touch(const CatalogEntry& entry, const query::Filter& filter) {
  const cluster::ShardKey& key = *entry.placement->key;
  if (!entry.collection || !key.exact_key(filter)) return;
  Builder equalities;
  for (const query::FieldPath& path : key.paths()) {
    equalities.open_document(path.dotted()).add("$eq", filter.equality(path.dotted())).close();
  }
  entry.collection->totals->touches.add(entry.placement->version,
                                        key.bound_from_find(equalities.finish_view()));
}

}  // namespace ostraca::shard
