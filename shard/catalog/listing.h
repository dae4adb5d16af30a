#pragma once

#include <span>
#include <vector>

#include "shard/catalog/catalog.h"

// Collections and views as listCollections shows them.
namespace ostraca::shard {

// The indexes that clients know of: all but the first of a time series, which is its directory.
std::span<const Index> listed_indexes(const Collection& collection);

std::vector<Document> describe_database(const Catalog& catalog, std::string_view database);
std::vector<Document> describe_name(const Catalog& catalog, const Namespace& name);  // One or none.

// The rows of $listClusterCatalog on a member, which knows no other shards.
std::vector<Document> list_catalog(const Catalog& catalog, std::string_view database,
                                   DocumentView spec);

}  // namespace ostraca::shard
