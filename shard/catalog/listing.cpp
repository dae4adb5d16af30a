#include "shard/catalog/listing.h"

#include <set>

#include "server/query/pipeline/catalog_stage.h"

namespace ostraca::shard {
namespace {

Document describe(const Collection& collection) {
  const bool has_id_index = !collection.is_clustered() && !collection.series;
  return {{"name", collection.name.collection()},
          {"type", collection.series ? "timeseries" : "collection"},
          {"options", collection.options},
          {"info", Document{{"readOnly", false}, {"uuid", collection.uuid}}},
          {"idIndex", has_id_index ? Value(collection.id_index().spec) : Value()}};
}

Document describe(const View& view) {
  return {{"name", view.name.collection()},
          {"type", "view"},
          {"options", view.options},
          {"info", Document{{"readOnly", true}}}};
}

}  // namespace

std::span<const Index> listed_indexes(const Collection& collection) {
  // One that is not yet published has its options, but no `series`.
  return std::span(collection.indexes).subspan(collection.options.has("timeseries") ? 1 : 0);
}

std::vector<Document> describe_database(const Catalog& catalog, std::string_view database) {
  std::vector<Document> rows;
  for (const CatalogEntry& entry : catalog.list(database)) {
    if (!is_name_of_copy(entry.collection->name)) rows.push_back(describe(*entry.collection));
  }
  for (const auto& view : catalog.list_views(database)) rows.push_back(describe(*view));
  return rows;
}

std::vector<Document> describe_name(const Catalog& catalog, const Namespace& name) {
  const CatalogEntry entry = catalog.find(name);
  if (entry.collection) return {describe(*entry.collection)};
  if (entry.view) return {describe(*entry.view)};
  return {};
}

std::vector<Document> list_catalog(const Catalog& catalog, std::string_view database,
                                   DocumentView spec) {
  std::set<std::string> databases{std::string(database)};
  if (database == "admin") {
    for (const CatalogEntry& entry : catalog.list()) {
      databases.emplace(entry.collection->name.database());
    }
  }
  const query::CatalogSpec options = query::CatalogSpec::parse(spec);
  std::vector<Document> rows;
  for (const std::string& name : databases) {
    for (const Document& listed : describe_database(catalog, name)) {
      rows.push_back(options.row(name, listed, {}, {}));
    }
  }
  return rows;
}

}  // namespace ostraca::shard
