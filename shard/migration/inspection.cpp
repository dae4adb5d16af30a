#include "shard/migration/inspection.h"

#include <algorithm>

#include "proto/json.h"
#include "shard/catalog/listing.h"
#include "shard/index/build.h"
#include "shard/index/entries.h"
#include "shard/index/series_rules.h"
#include "shard/index/spec.h"
#include "shard/index/stored_record.h"
#include "shard/migration/placements.h"
#include "shard/migration/range_search.h"

namespace ostraca::shard {
namespace {

// An index that is still being built would be missing from the other shards.
void await_index_builds(Engine& engine, const Namespace& name) {
  for (CatalogEntry entry = engine.catalog().find(name);
       entry.collection && has_unready_index(*entry.collection);
       entry = engine.catalog().find(name)) {
    engine.wait_for_catalog_change(name, entry.changed_at);
  }
}

// Returns whether the key's index has yet to be built.
bool freeze_for_sharding(Engine& engine, Stamp& last_write, const PrepareSharding& request) {
  const Namespace& name = request.ns;
  const Lull lull(engine, name);
  bool needs_index = false;
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(name);
    require_below_fence(entry, name, request.fence);
    if (!entry.collection) {
      Collection collection =
          new_user_collection(writer, name, series_collection_options(request.time_series));
      if (!check_indexes(collection, request)) {
        collection.indexes.emplace_back(key_index_spec(collection, request), writer.new_table());
      }
      writer.set_collection(std::move(collection));
    }
    require_time_series(entry.collection->options, request);
    if (entry.collection->is_capped()) {
      fail(ErrorCode::kInvalidOptions, "can't shard the capped collection {}", name.full());
    }
    if (has_unready_index(*entry.collection)) writer.retry_after_catalog_change(name);
    needs_index = !check_indexes(*entry.collection, request);
    freeze(writer, name);
  });
  return needs_index;
}

// Walks the shard key's index within a range.
class KeyWalk {
 public:
  KeyWalk(const ReadView& view, const FindMedian& request)
      : view_(view),
        index_(require_shard_key_index(view.entry, request.ns)),
        prefix_(table_prefix(index_.table)),
        lower_(prefix_ + request.range.min),
        upper_(prefix_ + request.range.max) {}

  Document median() const {
    auto cursor = view_.snapshot.scan(lower_, upper_);
    if (!cursor->valid()) return {};
    const cluster::ShardKey& key = *view_.entry.placement->key;
    const std::string past_least = prefix_ + key.key_of(fetch(*cursor)) + kAfterAnyField;
    const std::int64_t count = skip(*cursor, INT64_MAX);

    cursor = view_.snapshot.scan(lower_, upper_);
    skip(*cursor, count / 2);
    // A cut at the least key would leave nothing below it.
    if (cursor->valid() && cursor->key() < past_least) cursor->seek(past_least);
    return cursor->valid() ? key.bound_of(fetch(*cursor)) : Document();
  }

 private:
  static std::int64_t skip(Cursor& cursor, std::int64_t wanted) {
    std::int64_t skipped = 0;
    for (; skipped < wanted && cursor.valid(); ++skipped) {
      net::check_interrupt();
      cursor.next();
    }
    return skipped;
  }

  Document fetch(const Cursor& cursor) const {
    const RecordId id = entry_record_id(index_, cursor.key(), cursor.value());
    RecordReader reader(view_.snapshot, *view_.entry.collection);
    if (!reader.find(id)) fail(ErrorCode::kQueryPlanKilled, "the collection was dropped");
    return Document(reader.whole());
  }

  const ReadView& view_;
  const Index& index_;
  std::string prefix_;
  std::string lower_;
  std::string upper_;
};

// By size, since a sample stands for many measurements.
Document median_of_series(const ReadView& view, const FindMedian& request) {
  const auto weigh = [&](FunctionRef<bool(DocumentView, std::int64_t)> visit) {
    weigh_ranges(view, request.ns, cluster::KeyRanges(request.range), Direction::kAscending, visit);
  };
  std::int64_t total = 0;
  weigh([&total](DocumentView, std::int64_t bytes) { return (total += bytes) >= 0; });
  std::int64_t below = 0;
  Document bound;
  weigh([&](DocumentView sample, std::int64_t bytes) {
    if (below > 0) bound = view.entry.placement->key->bound_of(sample);
    return 2 * std::exchange(below, below + bytes) < total;
  });
  return bound;
}

}  // namespace

bool has_unready_index(const Collection& collection) {
  return !std::ranges::all_of(collection.indexes, &Index::ready);
}

void require_time_series(DocumentView options, const PrepareSharding& request) {
  if (request.time_series.empty() || options["timeseries"].identical(request.time_series)) return;
  fail(ErrorCode::kInvalidOptions, "{} does not have the timeseries options {}", request.ns.full(),
       describe(request.time_series));
}

Document key_index_spec(const Collection& collection, const PrepareSharding& request) {
  std::string name;
  for (const auto& [path, kind] : request.key) {
    name +=
        fmt::format("{}{}_{}", name.empty() ? "" : "_", path, kind.is_string() ? "hashed" : "1");
  }
  return normalize_index_spec(Document{{"key", request.key},
                                       {"name", name},
                                       {"collation", Document{{"locale", "simple"}}},
                                       {"unique", request.unique ? Value(true) : Value()}},
                              false, !collection.options.has("timeseries"));
}

bool check_indexes(const Collection& collection, const PrepareSharding& request) {
  check_series_shard_key(collection, request.key, request.unique);
  bool supported = false;
  bool unique = false;
  for (const Index& index : listed_indexes(collection)) {
    try {
      require_enforceable(index, request.key);
    } catch (const Error& error) {
      fail(ErrorCode::kInvalidOptions, "can't shard {}: {}", request.ns.full(), error.what());
    }
    if (!index.ready || !supports_shard_key(index, request.key)) continue;
    supported = true;
    unique = unique || ((index.unique || index.clustered || index.is_converted()) &&
                        index.fields.size() == request.key.view().count());
  }
  if (supported && request.unique && !unique) {
    fail(ErrorCode::kInvalidOptions, "can't shard {} with unique: true: it has no unique index {}",
         request.ns.full(), describe(request.key));
  }
  return supported;
}

Definition definition_of(const Collection& collection) {
  Definition definition{.uuid = collection.uuid, .options = collection.options};
  for (const Index& index : std::span(collection.indexes).subspan(1)) {
    if (index.ready) definition.indexes.push_back(index.spec);
  }
  definition.rollups = specs_of(collection.rollups);
  return definition;
}

DescribeCollection::Reply describe_collection(Engine& engine, const DescribeCollection& request) {
  const CatalogEntry entry = engine.read(request.ns).entry;
  if (!entry.collection) return {};
  const Collection& collection = *entry.collection;
  return {definition_of(collection), collection.totals->documents == 0, entry.tracked()};
}

PrepareSharding::Reply prepare_sharding(Engine& engine, Stamp& last_write,
                                        const PrepareSharding& request) {
  const Namespace& name = request.ns;
  await_index_builds(engine, name);
  if (freeze_for_sharding(engine, last_write, request)) {
    if (!describe_collection(engine, {name}).empty) {
      fail(ErrorCode::kInvalidOptions,
           "Please create an index that starts with the proposed shard key before sharding the "
           "collection");
    }
    const Document spec =
        key_index_spec(engine.catalog().find(name).require_collection(name), request);
    build_indexes(engine, last_write, name, {spec}, [&](Writer& writer) {
      require_below_fence(writer.open(name), name, request.fence);
    });
  }
  return describe_collection(engine, {name});
}

FindMedian::Reply find_median(Engine& engine, const FindMedian& request) {
  const ReadView view = engine.read(request.ns);
  FindMedian::Reply reply;
  const bool is_series = view.entry.collection && view.entry.collection->series;
  net::run_blocking([&] {
    reply.bound = is_series ? median_of_series(view, request) : KeyWalk(view, request).median();
  });
  return reply;
}

}  // namespace ostraca::shard
