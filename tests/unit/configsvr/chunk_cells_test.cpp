#include "configsvr/chunk_cells.h"

#include <fmt/core.h>

#include <catch2/catch_test_macros.hpp>

#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

// Chunk i is [i, i + 1), on the shard i modulo `shards`.
ChunkList striped(int count, int shards) {
  ChunkList chunks;
  for (int i = 0; i < count; ++i) {
    chunks[fmt::format("{:09}", i)] = {.min = Document{{"k", i}},
                                       .max = Document{{"k", i + 1}},
                                       .shard = fmt::format("s{}", i % shards),
                                       .jumbo = i == 1};
  }
  return chunks;
}

Document map_of(const ChunkList& chunks, std::int64_t first, std::int64_t end) {
  Builder out;
  add_chunk_cells(out, chunks, first, end, true);
  return out.finish();
}

TEST_CASE("few chunks get a cell each") {
  const ChunkList chunks = striped(3, 2);
  CHECK(describe(map_of(chunks, 1, 9)) == describe(parse_json(R"({
    "chunks": 3, "jumbo": 1, "owners": [{"shard": "s0", "chunks": 2}, {"shard": "s1", "chunks": 1}],
    "starts": [1, 2, 3], "cells": [[1, 1], [0, 1]], "bounds": ["{ k: 1 }", "{ k: 2 }", "{ k: 3 }"]})")));
  CHECK(describe(map_of(chunks, 5, 9)["starts"]) == "[ 0, 1, 2, 3 ]");
  CHECK(describe(map_of({}, 0, 9)["cells"]) == "[]");
}

TEST_CASE("a map of 100,000 chunks is small, and leaves none out") {
  const Document map = map_of(striped(100'000, 4), 0, INT32_MAX);
  CHECK(map.byte_size() < 32 << 10);
  REQUIRE(map["cells"].as_document().count() == kMaxCells);
  for (const auto& [position, cell] : map["cells"].as_document()) {
    CHECK(describe(cell) == "[ 0, 125, 1, 125, 2, 125, 3, 125 ]");
  }
}

}  // namespace
}  // namespace ostraca::configsvr
