#include "configsvr/zones.h"

#include <algorithm>

#include "configsvr/placement.h"
#include "configsvr/resharding.h"
#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

using cluster::KeyRange;
using cluster::ShardKey;

// Empty unless the fields of `prefix` begin the key.
std::optional<Document> extended(const ShardKey& key, DocumentView prefix) {
  if (prefix.empty() || prefix.count() > key.paths().size()) return std::nullopt;
  auto path = key.paths().begin();
  for (const Element& field : prefix) {
    if (field.name != (path++)->dotted()) return std::nullopt;
  }
  return extend_bound(key, prefix);
}

Document require_extended(const ShardKey& key, DocumentView prefix) {
  const std::optional<Document> bound = extended(key, prefix);
  if (!bound) {
    fail(ErrorCode::kShardKeyNotFound, "the fields of {} are not a prefix of the shard key {}",
         describe(prefix), describe(key.pattern()));
  }
  require_valid_bound(key, key.bound_from_middle(*bound));
  return *bound;
}

// Of a collection that is not sharded yet, the longest of its zones' bounds stands for the key.
ShardKey presumed_key(const CatalogView& view, const Namespace& ns, DocumentView min) {
  const std::optional<CollectionEntry> collection = view.collection(ns);
  if (collection && !collection->unsplittable) return ShardKey(collection->key);
  Document longest(min);
  for (const Document& stored : view.find(Table::kTags, Document{{"ns", ns.full()}})) {
    const DocumentView bound = Fields(stored, "tag").document("min");
    if (bound.count() > longest.view().count()) longest = Document(bound);
  }
  Builder pattern;
  for (const Element& field : longest) pattern.add(field.name, 1);
  return ShardKey(pattern.finish_view());
}

bool has_member(const CatalogView& view, std::string_view zone, std::string_view besides = {}) {
  return std::ranges::any_of(view.open_shards(), [&](const ShardEntry& shard) {
    return shard.name != besides && std::ranges::count(shard.zones, zone) > 0;
  });
}

std::string_view zone_name(const Arguments& args) {
  const std::string_view zone = args.string("zone");
  if (zone.empty()) fail(ErrorCode::kBadValue, "the name of a zone cannot be empty");
  return zone;
}

void store_zones(Cluster& cluster, const ShardEntry& shard) {
  const Document fields{{"_id", shard.name}, {"tags", encode_names(shard.zones)}};
  edit_catalog(cluster.engine, [&](CatalogEdit& edit) { edit.update(Table::kShards, fields); });
}

}  // namespace

ZoneRanges::ZoneRanges(const CatalogView& view, const Namespace& ns, const ShardKey& key) {
  for (const Document& stored : view.find(Table::kTags, Document{{"ns", ns.full()}})) {
    const Fields fields(stored, "tag");
    std::optional<Document> min = extended(key, fields.document("min"));
    std::optional<Document> max = extended(key, fields.document("max"));
    if (!min || !max) {
      has_misfits_ = true;
      continue;
    }
    ranges_.push_back({fields.required("_id", Type::kObjectId).as_object_id(), std::move(*min),
                       std::move(*max), std::string(fields.string("tag"))});
  }
  std::ranges::sort(ranges_, [](const ZoneRange& left, const ZoneRange& right) {
    return compare(left.min, right.min) < 0;
  });
  for (const ZoneRange& range : ranges_) {
    KeyRange keys = key.range_of(range.min, range.max);
    if (keys.empty() || (!keys_.empty() && keys.min < keys_.back().max)) {
      fail(ErrorCode::kRangeOverlapConflict, "config.tags has an empty or overlapping range of {}",
           ns.full());
    }
    keys_.push_back(std::move(keys));
  }
}

ZoneRanges::Stretch ZoneRanges::stretch_at(std::string_view key) const {
  const auto next = std::ranges::upper_bound(keys_, key, {}, &KeyRange::max);
  if (next == keys_.end()) return {.end = cluster::kKeyLimit};
  const ZoneRange& range = ranges_[static_cast<std::size_t>(next - keys_.begin())];
  if (key < next->min) return {nullptr, next->min, &range.min};
  return {&range, next->max, &range.max};
}

void require_fitting(const ZoneRanges& zones, const ShardKey& key) {
  if (!zones.has_misfits()) return;
  fail(ErrorCode::kInvalidOptions, "the collection has zone ranges that do not fit the key {}",
       describe(key.pattern()));
}

void require_valid_bound(const ShardKey& key, DocumentView bound) {
  if (bound.byte_size() > cluster::kMaxBoundBytes) {
    fail(ErrorCode::kBadValue, "the bound of a chunk may have at most {} bytes",
         cluster::kMaxBoundBytes);
  }
  const std::optional<std::size_t> field = key.hashed_field();
  if (!field) return;
  const Type type = bound[key.paths()[*field].dotted()].type();
  if (type == Type::kLong || type == Type::kMinKey || type == Type::kMaxKey) return;
  fail(ErrorCode::kBadValue, "the hashed field of the bound {} must be a NumberLong",
       describe(bound));
}

void require_other_member(const CatalogView& view, std::string_view zone, std::string_view shard) {
  if (has_member(view, zone, shard) || view.find(Table::kTags, Document{{"tag", zone}}).empty()) {
    return;
  }
  fail(ErrorCode::kZoneStillInUse, "{} is the last shard of the zone {}, which has ranges", shard,
       zone);
}

void erase_zone_ranges(CatalogEdit& edit, const CatalogView& view, Value ns) {
  for (const Document& range : view.find(Table::kTags, Document{{"ns", ns}})) {
    edit.erase(Table::kTags, range["_id"]);
  }
}

void rename_zone_ranges(CatalogEdit& edit, const CatalogView& view, const Namespace& from,
                        const Namespace& to) {
  erase_zone_ranges(edit, view, to.full());
  for (const Document& range : view.find(Table::kTags, Document{{"ns", from.full()}})) {
    edit.update(Table::kTags, Document{{"_id", range["_id"]}, {"ns", to.full()}});
  }
}

Document add_shard_to_zone(Runner& runner, const Arguments& args) {
  const std::string_view zone = zone_name(args);
  const Runner::Turn turn = runner.wait_turn(kShardsLock);
  ShardEntry shard = runner.cluster().catalog().require_shard(args.string(args.name()));
  add_missing(shard.zones, {std::string(zone)});
  store_zones(runner.cluster(), shard);
  return {};
}

Document remove_shard_from_zone(Runner& runner, const Arguments& args) {
  const std::string_view zone = zone_name(args);
  const Runner::Turn turn = runner.wait_turn(kShardsLock);
  const CatalogView view = runner.cluster().catalog();
  ShardEntry shard = view.require_shard(args.string(args.name()));
  if (std::erase(shard.zones, zone) == 0) return {};
  require_other_member(view, zone, shard.name);
  store_zones(runner.cluster(), shard);
  return {};
}

Document update_zone_key_range(Runner& runner, const Arguments& args) {
  const Namespace ns = args.full_namespace();
  if (args["zone"].is_missing()) args.fail_missing("zone");
  const bool frees = !args.has("zone");
  const Runner::Turn turn = runner.wait_turn(kShardsLock);
  const CatalogView view = runner.cluster().catalog();
  const Document running = view.get(Table::kOperations, ns.full()).value_or(Document());
  if (running["kind"].identical(kReshardCollection.name)) {
    fail(ErrorCode::kConflictingOperationInProgress,
         "{} is being resharded, which replaces its zones", ns.full());
  }
  const ShardKey key = presumed_key(view, ns, args.document("min"));
  const Document min = require_extended(key, args.document("min"));
  const Document max = require_extended(key, args.document("max"));
  if (compare(min, max) >= 0) {
    fail(ErrorCode::kBadValue, "min {} must be below max {}", describe(min), describe(max));
  }
  if (!frees && !has_member(view, zone_name(args))) {
    fail(ErrorCode::kZoneNotFound, "no shard belongs to the zone {}", zone_name(args));
  }

  const ZoneRanges zones(view, ns, key);
  for (const ZoneRange& other : zones.ranges()) {
    const bool same = equal(other.min, min) && equal(other.max, max);
    if (same && frees) {
      edit_catalog(runner.cluster().engine,
                   [&other](CatalogEdit& edit) { edit.erase(Table::kTags, other.id); });
    }
    if (frees || compare(other.max, min) <= 0 || compare(max, other.min) <= 0) continue;
    if (same && other.zone == zone_name(args)) return {};
    fail(ErrorCode::kRangeOverlapConflict, "the range overlaps [{}, {}) of the zone {}",
         describe(other.min), describe(other.max), other.zone);
  }
  if (frees) return {};
  const Document range{{"_id", ObjectId::generate()},
                       {"ns", ns.full()},
                       {"min", min},
                       {"max", max},
                       {"tag", zone_name(args)}};
  edit_catalog(runner.cluster().engine, [&](CatalogEdit& edit) { edit.set(Table::kTags, range); });
  return {};
}

}  // namespace ostraca::configsvr
