#pragma once

#include <vector>

#include "shard/catalog/catalog.h"

// Collections and views as listCollections shows them.
namespace ostraca::shard {

std::vector<Document> describe_database(const Catalog& catalog, std::string_view database);
std::vector<Document> describe_name(const Catalog& catalog, const Namespace& name);  // One or none.

// The rows of $listClusterCatalog on a member, which knows no other shards.
std::vector<Document> list_catalog(const Catalog& catalog, std::string_view database,
                                   DocumentView spec);

}  // namespace ostraca::shard
