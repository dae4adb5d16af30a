#include "configsvr/survey.h"

#include <algorithm>

#include "configsvr/balancer/settings.h"
#include "configsvr/chunk_cells.h"
#include "configsvr/chunk_changes.h"
#include "configsvr/move_primary.h"
#include "configsvr/resharding.h"
#include "proto/json.h"
#include "server/clock.h"
#include "server/cluster/survey_messages.h"
#include "server/monitoring/monitoring.h"

namespace ostraca::configsvr {
namespace {

using cluster::MapChunks;
using cluster::SurveyCluster;
using cluster::SurveyCollections;

// A router reports every 30 seconds.
constexpr std::int64_t kRouterSilenceMillis = 75'000;
constexpr std::size_t kMaxChanges = 100;
constexpr std::size_t kMaxFinished = 8;
// How far back in the changelog they are looked for.
constexpr std::size_t kMaxSearchedEntries = 500;
constexpr const OperationKind* kMovesOfData[] = {&kMove, &kMovePrimary, &kMoveCollection,
                                                 &kReshardCollection, &kUnshardCollection};

// Users may edit most of the catalog, so nothing read from it here is trusted to have its type.
Value text_or_missing(Value value) { return value.is_string() ? value : Value(); }

void add_details(Builder& out, Value kind, Value ns, Value details) {
  out.add("kind", text_or_missing(kind)).add("ns", text_or_missing(ns));
  if (!details.is_document()) return;
  for (const std::string_view name : {"from", "to", "reason", "errmsg"}) {
    out.add(name, text_or_missing(details.as_document()[name]));
  }
  for (const std::string_view name : {"min", "max", "key"}) {
    const Value keys = details.as_document()[name];
    if (keys.is_document() && !keys.as_document().empty()) out.add(name, describe(keys));
  }
}

Array list_changes(const CatalogView& view) {
  Builder out;
  std::size_t listed = 0;
  view.scan(Table::kOperations, {}, {}, [&](DocumentView operation) {
    const Date began = ClusterClock::to_date(Fields(operation, "operation").time("fence"));
    add_details(out.push_document(), operation["kind"], operation["name"], operation["details"]);
    out.add("time", began.millis).add("committed", operation.has("version")).close();
    return ++listed < kMaxChanges;
  });
  return out.finish_array();
}

Array list_finished(const CatalogView& view) {
  Builder out;
  std::size_t searched = 0;
  std::size_t listed = 0;
  view.scan(Table::kChangelog, {}, Document{{"_id", -1}}, [&](DocumentView entry) {
    const auto is_its_kind = [&](const OperationKind* kind) {
      return entry["what"].identical(kind->name);
    };
    if (std::ranges::any_of(kMovesOfData, is_its_kind) && entry["time"].type() == Type::kDate) {
      add_details(out.push_document(), entry["what"], entry["ns"], entry["details"]);
      out.add("time", entry["time"].as_date().millis).close();
      ++listed;
    }
    return listed < kMaxFinished && ++searched < kMaxSearchedEntries;
  });
  return out.finish_array();
}

Array list_shards(const CatalogView& view) {
  Builder out;
  for (const ShardEntry& shard : view.shards()) {
    out.push_document().add_all(shard.encode()).add("draining", shard.draining).open_array("tags");
    for (const std::string& zone : shard.zones) out.push(zone);
    out.close().close();
  }
  return out.finish_array();
}

Array list_routers(const CatalogView& view) {
  const Date since{Date::now().millis - kRouterSilenceMillis};
  Builder out;
  for (const Document& router :
       view.find(Table::kRouters, Document{{"ping", Document{{"$gt", since}}}})) {
    if (!router["_id"].is_string() || !router["address"].is_string()) continue;
    out.push(Document{{"_id", router["_id"]}, {"address", router["address"]}});
  }
  return out.finish_array();
}

std::string_view balancer_state(const CatalogView& view) {
  try {
    if (!is_balancer_on(view)) return "off";
    return is_in_active_window(view) ? "on" : "outside its window";
  } catch (const Error&) {
    return "misconfigured";
  }
}

Document run_survey_cluster(Cluster& cluster, Context&, const Arguments&) {
  const CatalogView view = cluster.catalog();
  return {{"shards", list_shards(view)},
          {"routers", list_routers(view)},
          {"balancer", balancer_state(view)},
          {"chunks", view.count(Table::kChunks)},
          {"collections", view.count(Table::kCollections)},
          {"databases", view.count(Table::kDatabases)},
          {"changes", list_changes(view)},
          {"finished", list_finished(view)}};
}

Document map_chunks(Cluster& cluster, const CatalogView& view, const CollectionEntry& collection,
                    const MapChunks& part, bool with_bounds) {
  Builder out;
  out.add("ns", collection.ns.full()).add("key", describe(collection.key));
  out.add("unsplittable", collection.unsplittable);
  cluster.chunk_lists.visit(view, collection, [&](const ChunkList& chunks) {
    add_chunk_cells(out, chunks, part.first, part.end, with_bounds);
  });
  return out.finish();
}

Document run_survey_collections(Cluster& cluster, Context&, const Arguments& args) {
  const auto request = SurveyCollections::decode(args.all());
  const CatalogView view = cluster.catalog();
  std::int64_t total = 0;
  std::vector<std::string> names;
  view.scan(Table::kCollections, {}, {}, [&](DocumentView document) {
    const Value name = document["_id"];
    if (!name.is_string() || !request.matches(name.as_string())) return true;
    ++total;
    if (name.as_string() > request.after) names.emplace_back(name.as_string());
    return true;
  });
  std::ranges::sort(names);
  names.resize(std::min<std::size_t>(names.size(), SurveyCollections::kPageSize));

  Builder out;
  out.add("shards", list_shards(view)).add("total", total).open_array("collections");
  for (const std::string& name : names) {
    out.push(map_chunks(cluster, view, view.require_collection(Namespace::parse(name)), {}, false));
  }
  return out.close().finish();
}

Document run_map_chunks(Cluster& cluster, Context&, const Arguments& args) {
  const auto request = MapChunks::decode(args.all());
  const CatalogView view = cluster.catalog();
  return map_chunks(cluster, view, view.require_collection(Namespace::parse(request.ns)), request,
                    true);
}

constexpr Privilege kInternal{Action::kInternal, Scope::kCluster};
// They take no lease: a slightly old answer is as good, and they are never logged as slow.
constexpr Command<Cluster> kCommands[] = {
    {SurveyCluster::kName, "Lists the shards, the routers and the changes under way.", kInternal,
     Access::kNone, kAnyFields, run_survey_cluster},
    {SurveyCollections::kName, "Maps the chunks of some collections.", kInternal, Access::kNone,
     kAnyFields, run_survey_collections},
    {MapChunks::kName, "Maps some of a collection's chunks.", kInternal, Access::kNone, kAnyFields,
     run_map_chunks},
};

Document count_catalog(const CatalogView& view) {
  return {{"shards", view.count(Table::kShards)},
          {"chunks", view.count(Table::kChunks)},
          {"changes", view.count(Table::kOperations)}};
}

}  // namespace

void add_surveys(Server& server, Cluster& cluster) {
  server.commands().add(kCommands, cluster);
  server.monitoring().sections.push_back(
      {"cluster", [&cluster] { return count_catalog(cluster.catalog()); }});
}

}  // namespace ostraca::configsvr
