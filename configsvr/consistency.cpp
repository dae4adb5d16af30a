#include "configsvr/consistency.h"

#include <algorithm>
#include <map>
#include <set>

#include "configsvr/placement.h"
#include "configsvr/shards.h"
#include "configsvr/zones.h"
#include "server/cluster/shard_key.h"
#include "shard/index/spec.h"
#include "shard/migration/inventory.h"

namespace ostraca::configsvr {
namespace {

using Inventory = shard::TakeInventory::Reply;

// They travel in one reply.
constexpr std::size_t kMaxFindingsBytes = std::size_t{8} << 20;

struct Problem {
  std::string_view type;
  std::string_view description;
};

constexpr Problem kMisplaced{"MisplacedCollection",
                             "A shard has a collection that the cluster does not look for there"};
constexpr Problem kWrongUuid{"CollectionUUIDMismatch",
                             "A shard's collection has another UUID than the cluster's"};
constexpr Problem kMissing{"MissingLocalCollection",
                           "A shard lacks a collection that the cluster lists it for"};
constexpr Problem kHidden{
    "HiddenShardedCollection",
    "A collection is in config.collections, but its database is not in config.databases"};
constexpr Problem kNoKeyIndex{"MissingShardKeyIndex",
                              "A shard has no index that supports the shard key"};
constexpr Problem kOptionsDiffer{"CollectionOptionsMismatch",
                                 "A collection has different options on different shards"};
constexpr Problem kIndexDiffers{"InconsistentIndex",
                                "An index is missing from some shards, or differs between them"};
constexpr Problem kPlacementDiffers{
    "InconsistentShardCatalogCollectionMetadata",
    "A shard and the config servers differ on a collection's key, ranges or version"};
constexpr Problem kDatabaseDiffers{
    "InconsistentDatabaseVersionInShardCatalog",
    "A shard and the config servers differ on a database's primary shard or version"};
constexpr Problem kUnlistedOwner{
    "UnlistedChunkOwner",
    "A chunk belongs to a shard that its collection does not list, or that does not exist"};
constexpr Problem kNoChunks{"MissingRoutingTable", "A collection has no chunks"};
constexpr Problem kBadBound{"CorruptedChunkShardKey",
                            "A chunk's bounds are not those of the shard key"};
constexpr Problem kBadZone{"CorruptedZoneShardKey",
                           "A zone's bounds are not those of the shard key"};
constexpr Problem kNoMin{"RoutingTableMissingMinKey", "No chunk starts at the least key"};
constexpr Problem kNoMax{"RoutingTableMissingMaxKey", "No chunk ends at the greatest key"};
constexpr Problem kGap{"RoutingTableRangeGap", "Some keys between two chunks belong to none"};
constexpr Problem kOverlap{"RoutingTableRangeOverlap", "Two chunks overlap"};
constexpr Problem kSplitUnsharded{"TrackedUnshardedCollectionHasMultipleChunks",
                                  "An unsharded collection has several chunks"};

std::optional<cluster::KeyRange> range_in(const cluster::ShardKey& key, DocumentView stored) {
  try {
    const Fields fields(stored, "range");
    return key.range_of(fields.document("min"), fields.document("max"));
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Of one database, or one of its collections.
class Check {
 public:
  Check(Cluster& cluster, const cluster::CheckMetadata& request, Builder& findings)
      : request_(request),
        view_(cluster.catalog()),
        database_(view_.database(request.database)),
        findings_(findings) {
    const std::vector<ShardEntry> shards = view_.shards();
    net::run_concurrently(shards.size(), [&](std::size_t i) {
      Inventory inventory =
          cluster.ask(shards[i].name, shard::TakeInventory{request.database, request.collection});
      inventories_.emplace(shards[i].name, std::move(inventory));
    });
  }

  void run() {
    for (const auto& [name, inventory] : inventories_) {
      check_database(name, inventory.database);
      for (const shard::TakeInventory::Item& item : inventory.collections) check_place(name, item);
    }
    for (const CollectionEntry& collection : view_.collections_of(request_.database)) {
      if (request_.collection.empty() || request_.collection == collection.ns.collection())
        check_collection(collection);
    }
  }

 private:
  void report(const Problem& problem, std::string_view ns, DocumentView details) {
    if (findings_.byte_size() > kMaxFindingsBytes) return;
    findings_.push_document().add("type", problem.type).add("description", problem.description);
    findings_.open_document("details").add("namespace", ns).add_all(details).close().close();
  }

  bool is_primary(std::string_view shard) const { return database_ && database_->primary == shard; }

  void check_database(const std::string& shard, const shard::DatabasePlacement& local) {
    if (local.primary == is_primary(shard) &&
        (!local.primary || local.version == database_->version))
      return;
    report(kDatabaseDiffers, request_.database,
           Document{{"shard", shard}, {"local", local.encode()}});
  }

  void check_place(const std::string& shard, const shard::TakeInventory::Item& item) {
    const shard::Collection& local = *item.entry.collection;
    const Document details{
        {"shard", shard}, {"localUUID", local.uuid}, {"numDocs", item.documents}};
    if (const std::optional<CollectionEntry> collection = view_.collection(local.name)) {
      if (!version_on(*collection, shard)) report(kMisplaced, local.name.full(), details);
    } else if (item.entry.tracked() || item.entry.frozen()) {
      report(kPlacementDiffers, local.name.full(), details);
    } else if (shard::is_name_of_copy(local.name) ||
               (shard::follows_database(item.entry) && !is_primary(shard))) {
      report(kMisplaced, local.name.full(), details);
    }
  }

  void check_collection(const CollectionEntry& collection) {
    const std::string& ns = collection.ns.full();
    if (!database_) report(kHidden, ns, Document{{"collection", collection.encode()}});
    const cluster::ShardKey key(collection.key);
    std::map<std::string, cluster::KeyRanges> owned = check_chunks(collection, key);
    if (!collection.unsplittable && ZoneRanges(view_, collection.ns, key).has_misfits()) {
      report(kBadZone, ns, Document{{"shardKey", collection.key}});
    }

    ShardNames shards = shards_of(collection);
    for (const auto& [owner, ranges] : owned) {
      if (std::ranges::count(shards, owner) == 0 || !inventories_.contains(owner))
        report(kUnlistedOwner, ns, Document{{"shard", owner}});
    }
    if (database_) add_missing(shards, {database_->primary});
    std::map<std::string, const shard::Collection*> parts;
    for (const std::string& shard : shards) {
      const auto* item =
          inventories_.contains(shard) ? inventories_.at(shard).find(collection.ns) : nullptr;
      if (item == nullptr) {
        report(kMissing, ns, Document{{"shard", shard}, {"uuid", collection.uuid}});
      } else if (check_part(collection, shard, *item, owned[shard])) {
        parts[shard] = item->entry.collection.get();
      }
    }
    check_options(ns, parts);
    if (request_.check_indexes) check_indexes(ns, parts);
  }

  // Gives each shard's ranges.
  std::map<std::string, cluster::KeyRanges> check_chunks(const CollectionEntry& collection,
                                                         const cluster::ShardKey& key) {
    const std::string& ns = collection.ns.full();
    std::map<std::string, cluster::KeyRanges> owned;
    std::string end(cluster::kLeastKey);
    std::int64_t count = 0;
    view_.scan(Table::kChunks, Document{{"uuid", collection.uuid}}, Document{{"min", 1}},
               [&](DocumentView chunk) {
                 const auto blame = [&](const Problem& problem) {
                   report(problem, ns, Document{{"chunk", chunk}});
                 };
                 const bool first = ++count == 1;
                 const std::optional<cluster::KeyRange> range = range_in(key, chunk);
                 if (!range) {
                   blame(kBadBound);
                   return true;
                 }
                 if (range->min > end) blame(first ? kNoMin : kGap);
                 if (range->min < end) blame(kOverlap);
                 end = std::max(end, range->max);
                 owned[std::string(Fields(chunk, "chunk").string("shard"))].add(*range);
                 return true;
               });
    const Document details{{"collectionUUID", collection.uuid}, {"numChunks", count}};
    if (end != cluster::kKeyLimit) report(count == 0 ? kNoChunks : kNoMax, ns, details);
    if (collection.unsplittable && count > 1) report(kSplitUnsharded, ns, details);
    return owned;
  }

  // Returns whether it is a part of this collection at all.
  bool check_part(const CollectionEntry& collection, const std::string& shard,
                  const shard::TakeInventory::Item& item, const cluster::KeyRanges& owned) {
    const std::string& ns = collection.ns.full();
    const shard::Collection& local = *item.entry.collection;
    if (local.uuid != collection.uuid) {
      report(kWrongUuid, ns,
             Document{{"shard", shard},
                      {"localUUID", local.uuid},
                      {"uuid", collection.uuid},
                      {"numDocs", item.documents}});
      return false;
    }
    const shard::Placement placement =
        item.entry.placement ? *item.entry.placement : shard::Placement();
    const bool same_key = collection.unsplittable
                              ? placement.unsplittable
                              : placement.key == cluster::ShardKey(collection.key);
    if (version_on(collection, shard) != placement.version || !same_key ||
        placement.owned != owned || placement.frozen) {
      report(
          kPlacementDiffers, ns,
          Document{
              {"shard", shard}, {"localVersion", placement.version}, {"frozen", placement.frozen}});
    }
    if (!collection.unsplittable && shard::find_shard_key_index(local, collection.key) == nullptr) {
      report(kNoKeyIndex, ns, Document{{"shard", shard}, {"shardKey", collection.key}});
    }
    return true;
  }

  void check_options(const std::string& ns,
                     const std::map<std::string, const shard::Collection*>& parts) {
    std::map<std::string_view, ShardNames> shards_by_options;
    for (const auto& [shard, part] : parts)
      shards_by_options[part->options.bytes()].push_back(shard);
    if (shards_by_options.size() < 2) return;
    Builder variants;
    for (const auto& [options, shards] : shards_by_options) {
      variants.push(
          Document{{"shards", encode_names(shards)}, {"options", DocumentView(options.data())}});
    }
    report(kOptionsDiffer, ns, Document{{"options", variants.finish_array()}});
  }

  void check_indexes(const std::string& ns,
                     const std::map<std::string, const shard::Collection*>& parts) {
    std::set<std::string> names;
    for (const auto& [shard, part] : parts) {
      for (const shard::Index& index : part->indexes) names.insert(index.name);
    }
    for (const std::string& name : names) {
      ShardNames missing;
      std::vector<DocumentView> specs;
      for (const auto& [shard, part] : parts) {
        const shard::Index* index = part->find_index(name);
        if (index == nullptr)
          missing.push_back(shard);
        else
          specs.push_back(index->spec);
      }
      const Array differing = differing_fields(specs);
      if (missing.empty() && differing.view().empty()) continue;
      const Document info{{"indexName", name},
                          {"missingFromShards", encode_names(missing)},
                          {"inconsistentProperties", differing}};
      report(kIndexDiffers, ns, Document{{"info", info}});
    }
  }

  static Array differing_fields(const std::vector<DocumentView>& specs) {
    std::set<std::string> seen;
    Builder differing;
    for (const DocumentView spec : specs) {
      for (const Element& field : spec) {
        const auto agrees = [&field](DocumentView other) {
          return other.has(field.name) && equal(other[field.name], field.value);
        };
        if (std::ranges::all_of(specs, agrees)) continue;
        const Document pair{{"k", field.name}, {"v", field.value}};
        if (seen.emplace(pair.bytes()).second) differing.push(pair);
      }
    }
    return differing.finish_array();
  }

  const cluster::CheckMetadata& request_;
  const CatalogView view_;
  const std::optional<DatabaseEntry> database_;
  std::map<std::string, Inventory> inventories_;  // By shard.
  Builder& findings_;
};

// Those that only a shard, or only config.collections, knows are the ones to find.
std::set<std::string> all_databases(Cluster& cluster) {
  const CatalogView view = cluster.catalog();
  std::set<std::string> names;
  for (const DatabaseEntry& database : view.databases()) names.insert(database.name);
  for (const Document& stored : view.find(Table::kCollections))
    names.emplace(CollectionEntry::decode(stored).ns.database());
  for (const ShardEntry& shard : view.shards()) {
    for (std::string& name : user_databases_of(cluster.shard(shard.name))) {
      names.insert(std::move(name));
    }
  }
  return names;
}

}  // namespace

Document check_metadata(Runner& runner, const Arguments& args) {
  auto request = cluster::CheckMetadata::decode(args.all());
  Cluster& cluster = runner.cluster();
  if (!request.database.empty() && !is_internal_database(request.database))
    cluster.catalog().require_database(request.database);
  Builder findings;
  for (const std::string& name :
       request.database.empty() ? all_databases(cluster) : std::set{request.database}) {
    if (is_internal_database(name)) continue;
    request.database = name;
    const Runner::Turn turn = runner.wait_turn(
        request.collection.empty() ? name : Namespace(name, request.collection).full());
    Check(cluster, request, findings).run();
  }
  return {{cluster::CheckMetadata::kReplyField, findings.finish_array()}};
}

}  // namespace ostraca::configsvr
