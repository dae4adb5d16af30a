#include "shard/commands/index_stats.h"

#include <fmt/core.h>

#include "server/net/socket.h"
#include "shard/catalog/listing.h"

namespace ostraca::shard {

std::vector<Document> index_stats(const Options& options, const CatalogEntry& entry) {
  std::vector<Document> rows;
  if (!entry.collection) return rows;
  const std::string host = fmt::format("{}:{}", net::host_name(), options.port);
  for (const Index& index : listed_indexes(*entry.collection)) {
    const Document accesses{{"ops", index.usage->operations.load()}, {"since", index.usage->since}};
    rows.push_back({{"name", index.name},
                    {"key", index.key_pattern()},
                    {"host", host},
                    {"accesses", accesses},
                    {"spec", index.spec},
                    {"building", index.ready ? Value() : Value(true)}});
  }
  return rows;
}

}  // namespace ostraca::shard
