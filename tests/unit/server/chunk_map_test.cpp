#include "server/cluster/chunk_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <ctime>
#include <random>

#include "proto/function_ref.h"

namespace ostraca::cluster {
namespace {

const std::vector<std::string> kShards{"a", "b", "c"};

std::string bound(std::size_t position, std::size_t count) {
  if (position == count) return std::string(kKeyLimit);
  return position == 0 ? std::string() : fmt::format("{:08}", position);
}

// Each of its chunks has another shard than the one before.
ChunkMap striped(std::size_t count) {
  std::vector<ChunkMap::Chunk> chunks;
  for (std::size_t i = 0; i < count; ++i) {
    chunks.push_back({{bound(i, count), bound(i + 1, count)}, kShards[i % kShards.size()]});
  }
  return {kShards, {}, chunks};
}

double microseconds_each(int times, FunctionRef<void()> work) {
  const std::clock_t began = std::clock();
  for (int i = 0; i < times; ++i) work();
  return static_cast<double>(std::clock() - began) * 1e6 / CLOCKS_PER_SEC / times;
}

TEST_CASE("a chunk map of many pages follows changes, and leaves its predecessor as it was") {
  constexpr std::size_t kCount = 2000;
  std::vector<std::size_t> owners(kCount);
  for (std::size_t i = 0; i < kCount; ++i) owners[i] = i % kShards.size();
  const auto agrees = [&owners](const ChunkMap& map) {
    KeyRanges first_shards;
    for (std::size_t i = 0; i < kCount; ++i) {
      if (map.owner_of(bound(i, kCount)) != owners[i]) return false;
      if (owners[i] == 0) first_shards.add(KeyRange{bound(i, kCount), bound(i + 1, kCount)});
    }
    return map.owned_by(0) == first_shards;
  };
  ChunkMap map = striped(kCount);
  std::mt19937 random(1);
  for (int round = 1; round <= 100; ++round) {
    const std::size_t min = random() % kCount;
    const std::size_t max = std::min(kCount, min + 1 + random() % (round % 25 == 0 ? 700 : 5));
    const std::size_t owner = random() % kShards.size();
    const ChunkMap::Chunk change{{bound(min, kCount), bound(max, kCount)}, kShards[owner]};
    const ChunkMap next(kShards, map, {&change, 1});
    REQUIRE(agrees(map));
    std::fill_n(&owners[min], max - min, owner);
    map = next;
  }
  CHECK(agrees(map));
  CHECK(map.owners_of(KeyRanges::all()).size() == kShards.size());
}

TEST_CASE("with 100,000 chunks a key is found quickly, and a move is not a copy") {
  constexpr std::size_t kCount = 100'000;
  const ChunkMap small = striped(2);
  ChunkMap large;
  const double load = microseconds_each(1, [&] { large = striped(kCount); });
  std::mt19937 random(1);
  const auto lookup = [&](const ChunkMap& map) {
    return microseconds_each(100'000, [&] { map.owner_of(bound(random() % kCount, kCount)); });
  };
  const double in_small = lookup(small);
  const double in_large = lookup(large);
  const double refresh = microseconds_each(100, [&] {
    const std::size_t at = random() % kCount;
    const ChunkMap::Chunk moved{{bound(at, kCount), bound(at + 1, kCount)}, "a"};
    large = ChunkMap(kShards, large, {&moved, 1});
  });
  fmt::print(
      "Lookup: {:.2f} us among 2 chunks, {:.2f} us among 100,000. Load: {:.0f} us, refresh: {:.0f} "
      "us\n",
      in_small, in_large, load, refresh);
  CHECK(in_large < 30 * in_small);
  CHECK(refresh < load / 100);
}

}  // namespace
}  // namespace ostraca::cluster
