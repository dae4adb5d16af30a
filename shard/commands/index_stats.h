#pragma once

#include <vector>

#include "server/process/options.h"
#include "shard/catalog/catalog.h"

namespace ostraca::shard {

// The rows of $indexStats. Each member counts the operations that it has run itself.
std::vector<Document> index_stats(const Options& options, const CatalogEntry& entry);

}  // namespace ostraca::shard
