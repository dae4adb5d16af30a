#include "router/catalog_listing.h"

#include <map>

#include "proto/fields.h"
#include "server/query/pipeline/catalog_stage.h"

namespace ostraca::router {
namespace {

std::vector<Document> list_on_primary_shard(RoutingCache& cache, std::string_view database,
                                            DocumentView options, DocumentView read_preference) {
  const Document command =
      Builder().add("listCollections", 1).add_all(options).add("$db", database).finish();
  Routing routing(cache, database, {}, IfNoDatabase::kReturnNull);
  std::optional<RemoteReply> reply = Errand::read(command, read_preference).ask_any_owner(routing);
  if (!reply) return {};
  return drain(routing.table()->any_owner(), std::move(*reply));
}

Array owners_of(RoutingCache& cache, Value uuid) {
  const Array pipeline{Document{{"$match", Document{{"uuid", uuid}}}},
                       Document{{"$group", Document{{"_id", "$shard"}}}}};
  const Document command{{"aggregate", "chunks"}, {"pipeline", pipeline}, {"cursor", Document{}}};
  Builder owners;
  for (const Document& shard : read_config(cache, command)) owners.push(shard["_id"]);
  return owners.finish_array();
}

}  // namespace

std::vector<Document> describe_name(RoutingCache& cache, const Namespace& ns,
                                    DocumentView read_preference, DocumentView read_concern) {
  const Document options{{"filter", Document{{"name", ns.collection()}}},
                         {"readConcern", read_concern}};
  return list_on_primary_shard(cache, ns.database(), options, read_preference);
}

std::vector<Document> list_catalog(RoutingCache& cache, const query::NodeSourceRequest& request,
                                   DocumentView read_preference) {
  const query::CatalogSpec spec = query::CatalogSpec::parse(request.spec);
  std::vector<Document> databases = read_config(cache, Document{{"find", "databases"}});
  for (const char* name : {"admin", "config"})
    databases.push_back({{"_id", name}, {"primary", "config"}});
  std::map<std::string, Document, std::less<>> sharded;
  for (Document& entry : read_config(cache, Document{{"find", "collections"}})) {
    const std::string name(Fields(entry, "collection").string("_id"));
    sharded.emplace(name, std::move(entry));
  }

  std::vector<Document> rows;
  for (const Document& entry : databases) {
    const std::string_view database = Fields(entry, "database").string("_id");
    if (request.ns.database() != "admin" && request.ns.database() != database) continue;
    for (const Document& listed : list_on_primary_shard(cache, database, {}, read_preference)) {
      const Document& placed = sharded[fmt::format("{}.{}", database, listed["name"].as_string())];
      const Array owners = spec.shards && !placed.empty() ? owners_of(cache, placed["uuid"])
                                                          : Array{entry["primary"]};
      rows.push_back(spec.row(database, listed, placed, owners));
    }
  }
  return rows;
}

}  // namespace ostraca::router
