#include "router/dashboard/collections_view.h"

#include <map>
#include <vector>

namespace ostraca::router {
namespace {

using cluster::SurveyCollections;

struct Listed {
  Value map;
  std::vector<Document> sizes;
};

Document ask_config(const Sources& sources, DocumentView command) {
  Document reply;
  const std::string failure =
      failure_of(kMappingPatience, [&] { reply = ask_primary(sources.config, command); });
  if (failure.empty()) return reply;
  fail(ErrorCode::kOperationFailed, "The config servers gave no map: {}", failure);
}

// The first names of the whole are among the first of every part that has them.
Array first_page(const std::map<std::string_view, Listed>& collections) {
  Builder out;
  std::int64_t count = 0;
  for (const auto& [ns, listed] : collections) {
    if (++count > SurveyCollections::kPageSize) break;
    out.push_document().add("ns", ns).add("map", listed.map).open_array("sizes");
    for (const Document& size : listed.sizes) out.push(size);
    out.close().close();
  }
  return out.finish_array();
}

}  // namespace

Document view_collections(const Sources& sources, const SurveyCollections& request) {
  const Document command = request.encode();
  const Document tracked = ask_config(sources, command);
  const Fields catalog(tracked, "catalog");
  std::vector<cluster::ReplicaSetClient*> shards;
  for (const DocumentView shard : catalog.documents("shards")) {
    shards.push_back(&sources.shards.add(cluster::ShardEntry::decode(shard)));
  }
  std::vector<Document> held(shards.size());
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    failure_of(kAnswerPatience, [&] { held[i] = ask_primary(*shards[i], command); });
  });

  std::map<std::string_view, Listed> collections;
  std::int64_t total = catalog.integer("total");
  for (const DocumentView map : catalog.documents("collections")) {
    collections[Fields(map, "map").string("ns")].map = map;
  }
  Builder silent;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (held[i].empty()) {
      silent.push(shards[i]->name());
      continue;
    }
    const Fields reply(held[i], "shard");
    total += reply.integer("total");
    for (const DocumentView size : reply.documents("collections")) {
      collections[Fields(size, "size").string("ns")].sizes.push_back(
          {{"shard", shards[i]->name()},
           {"documents", size["documents"]},
           {"bytes", size["bytes"]}});
    }
  }
  return {{"total", total},
          {"pageSize", SurveyCollections::kPageSize},
          {"collections", first_page(collections)},
          {"silent", silent.finish_array()}};
}

Document view_chunks(const Sources& sources, const cluster::MapChunks& request) {
  return ask_config(sources, request.encode());
}

}  // namespace ostraca::router
