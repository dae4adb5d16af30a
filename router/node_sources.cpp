#include "router/node_sources.h"

#include "proto/fields.h"
#include "router/catalog_listing.h"
#include "server/monitoring/activity.h"
#include "server/query/pipeline/catalog_stage.h"
#include "server/query/pipeline/monitoring_stages.h"
#include "server/query/pipeline/pipeline.h"

namespace ostraca::router {
namespace {

using query::NodeSourceRequest;

// Empty if a shard answered StaleConfig.
std::optional<std::vector<Document>> ask_for_rows(const NodeSourceRequest& request,
                                                  std::span<const Target> targets,
                                                  DocumentView read_preference) {
  const std::string_view collection = request.ns.collection();
  const Document command{
      {"aggregate", collection == query::kNoCollection ? Value(1) : Value(collection)},
      {"pipeline", Array{Document{{request.name, request.spec}}}},
      {"cursor", DocumentView()},
      {"$db", request.ns.database()}};
  const auto cursors =
      open_cursors(targets, Errand::read(command, read_preference).ask_all(targets));
  if (cursors.size() != targets.size()) return std::nullopt;
  std::vector<Document> rows;
  for (std::size_t i = 0; i < cursors.size(); ++i) {
    query::for_each_row(*cursors[i], [&](const query::Row& row) {
      rows.push_back(
          Builder().add_all(row.document).add("shard", targets[i].shard->name()).finish());
    });
  }
  return rows;
}

std::vector<Document> from_shards(RoutingCache& cache, const NodeSourceRequest& request,
                                  DocumentView read_preference) {
  if (request.ns.collection() == query::kNoCollection) {
    return ask_for_rows(request, cache.fetch_shards(), read_preference)
        .value_or(std::vector<Document>());
  }
  for (Routing routing(cache, request.ns, IfNoDatabase::kReturnNull); routing.table() != nullptr;
       routing.refresh()) {
    if (auto rows = ask_for_rows(request, routing.table()->targets(), read_preference)) {
      return std::move(*rows);
    }
  }
  return {};
}

// An id names its shard, for killOp, and a shard's client is a router.
std::vector<Document> shard_operations(RoutingCache& cache, const NodeSourceRequest& request,
                                       DocumentView read_preference) {
  std::vector<Document> rows = from_shards(cache, request, read_preference);
  for (Document& row : rows) {
    Builder out;
    for (const auto& [name, value] : row) {
      if (name == "opid") {
        out.add(name, fmt::format("{}:{}", row["shard"].as_string(), value.to_long()));
      } else {
        out.add(name == "client" ? "client_s" : name, value);
      }
    }
    row = out.finish();
  }
  return rows;
}

Document shard_share(DocumentView coll_stats) {
  const Fields storage(Fields(coll_stats, "$collStats").document("storageStats"), "storageStats");
  const std::int64_t orphans = storage.optional_integer("numOrphanDocs").value_or(0);
  const std::int64_t owned =
      storage.has("timeseries")
          ? Fields(storage.document("timeseries"), "timeseries").integer("measurementCount")
          : storage.integer("count");
  const std::int64_t orphan_bytes =
      orphans == 0 ? 0 : orphans * (storage.integer("size") / (owned + orphans));
  return {{"shardName", coll_stats["shard"]},
          {"numOrphanedDocs", Value::narrowest(orphans)},
          {"numOwnedDocuments", Value::narrowest(owned)},
          {"ownedSizeBytes", Value::narrowest(storage.integer("size") - orphan_bytes)},
          {"orphanedSizeBytes", Value::narrowest(orphan_bytes)}};
}

// Empty if the collection has been dropped meanwhile.
std::vector<Document> storage_stats(RoutingCache& cache, const Namespace& ns,
                                    DocumentView read_preference) {
  try {
    const Document spec{{"storageStats", DocumentView()}};
    return from_shards(cache, {ns, "$collStats", spec}, read_preference);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNamespaceNotFound) throw;
    return {};
  }
}

std::vector<Document> data_distribution(RoutingCache& cache, const NodeSourceRequest& request,
                                        DocumentView read_preference) {
  if (!request.spec.empty()) fail(ErrorCode::kBadValue, "{} takes no options", request.name);
  if (request.ns.database() != "admin") {
    fail(ErrorCode::kInvalidNamespace, "{} must be run on the admin database", request.name);
  }
  const Document find{{"find", "collections"}, {"sort", Document{{"_id", 1}}}};
  std::vector<Document> rows;
  for (const Document& entry : read_config(cache, find)) {
    if (entry["unsplittable"].truthy()) continue;
    const Namespace ns = cluster::CollectionEntry::decode(entry).ns;
    Builder shares;
    for (const Document& stats : storage_stats(cache, ns, read_preference)) {
      shares.push(shard_share(stats));
    }
    if (!shares.empty()) rows.push_back({{"ns", ns.full()}, {"shards", shares.finish_array()}});
  }
  return rows;
}

}  // namespace

std::vector<Document> gather_node_source(Server& server, RoutingCache& cache,
                                         const NodeSourceRequest& request,
                                         DocumentView read_preference) {
  if (request.name == "$shardedDataDistribution") {
    return data_distribution(cache, request, read_preference);
  }
  if (request.name == query::kCatalogStage) return list_catalog(cache, request, read_preference);
  if (request.name == query::kDescribeSource) {
    return describe_name(cache, request.ns, read_preference, request.spec);
  }
  if (request.name == "$currentOp") {
    const auto spec = query::CurrentOpSpec::parse(request.spec);
    if (spec.all_nodes && !spec.local) unsupported("$currentOp with targetAllNodes");
    if (!spec.local) return shard_operations(cache, request, read_preference);
  }
  if (auto rows = list_activity(server, request)) return std::move(*rows);
  return from_shards(cache, request, read_preference);
}

}  // namespace ostraca::router
