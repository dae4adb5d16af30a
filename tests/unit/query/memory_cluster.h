#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/query/match/filter.h"
#include "server/query/pipeline/pipeline.h"
#include "server/query/pipeline/sort_pattern.h"

namespace ostraca::query {

// Collections in memory. With several shards it deals the documents out in runs, so that
// concatenating the shards keeps their order, and runs every pipeline split.
class MemoryCluster final : public Collections {
 public:
  std::map<std::string, std::vector<Document>, std::less<>> collections;
  std::size_t shards = 1;
  int queries = 0;

  std::unique_ptr<Source> open(const Pipeline& pipeline) override {
    ++queries;
    if (pipeline.scan() == nullptr) return pipeline.run(nullptr);
    if (shards == 1) return pipeline.run(scan(pipeline, 0));
    const SplitPipeline parts = pipeline.split();
    std::vector<std::unique_ptr<Source>> streams;
    for (std::size_t shard = 0; shard < shards; ++shard) {
      streams.push_back(parts.shard.run(scan(parts.shard, shard)));
    }
    return parts.merger.run(parts.sorted ? merge_sorted(std::move(streams))
                                         : concatenate(std::move(streams)));
  }

  std::unique_ptr<Source> provide(const NodeSourceRequest& request) override {
    return make_documents_source({Document{{"provided", request.name}}});
  }

 private:
  // Gives no field that was not asked for, so a stage that fails to ask shows.
  std::unique_ptr<Source> scan(const Pipeline& pipeline, std::size_t shard) {
    const ScanRequest& request = *pipeline.scan();
    const std::vector<Document>& all = collections[std::string(request.ns->collection())];
    NeededFields needed = request.needed;
    if (request.sort) request.sort->add_needed_fields(needed);
    std::vector<Document> found;
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (index * shards / all.size() != shard) continue;
      if (request.filter && !request.filter->matches(all[index])) continue;
      if (!request.sort && request.limit == std::ssize(found)) break;
      Builder trimmed;
      needed.copy_needed(all[index], trimmed);
      found.push_back(trimmed.finish());
    }
    std::unique_ptr<Source> source = make_documents_source(std::move(found));
    if (!request.sort) return source;
    return make_sort_source(std::move(source), request.sort, request.limit, pipeline.environment(),
                            request.needed);
  }
};

}  // namespace ostraca::query
