#pragma once

#include <map>
#include <span>

#include "proto/document.h"
#include "tests/faults/checkers/history.h"

namespace ostraca::test {

// The rows that one source gave: a member, a view, the shards or a router.
struct Copy {
  std::string source;
  std::vector<Document> rows;
};

// Both have the same rows, byte for byte and as often, in any order.
Anomalies check_copies(const Copy& one, const Copy& other);

// No two rows have one _id.
Anomalies check_distinct(const Copy& copy);

// `chunks` are a collection's rows of config.chunks, and `stored` has, by shard, the shard key of
// every document there. The chunks tile the key space, and each document is on its chunk's shard.
Anomalies check_placement(std::span<const Document> chunks,
                          const std::map<std::string, std::vector<Document>>& stored);

}  // namespace ostraca::test
