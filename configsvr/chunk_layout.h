#pragma once

#include <string>
#include <vector>

#include "configsvr/placement.h"
#include "server/cluster/shard_key.h"

// Where a resharded collection's first chunks begin, and who gets them. No I/O.
namespace ostraca::configsvr {

struct LaidChunk {
  Document min;
  Document max;
  std::string shard;
};

struct LayoutRequest {
  // A range that only some shards may have. No chunk crosses its bounds.
  struct Rule {
    Document min;
    Document max;
    ShardNames shards;
  };

  ShardNames shards;
  // A zone, or a range of shardDistribution. Within one list they ascend and do not overlap.
  std::vector<std::vector<Rule>> rules;
  std::int64_t chunks = 1;        // The rules may make more, and a lack of different keys fewer.
  std::vector<Document> samples;  // Bounds of documents. A key that starts hashed needs none.
};

// In the order of their keys. Throws Error(InvalidOptions) if the rules leave a range no shard.
std::vector<LaidChunk> lay_out_chunks(const cluster::ShardKey& key, LayoutRequest request);

}  // namespace ostraca::configsvr
