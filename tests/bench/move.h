#pragma once

#include "tests/bench/bench.h"

namespace ostraca::test {

// A collection of customers in one chunk, and a shard for it to go to. Each row has its own, since
// MongoDB takes a range back only long after it has left.
struct Move {
  // Empty unless there are two shards.
  static std::optional<Move> prepare(Bench& bench, const char* collection);

  void run(Client& client) const;
  void check(Bench& bench) const;

  std::string collection;
  std::int64_t count = 0;
  std::string to;
};

}  // namespace ostraca::test
