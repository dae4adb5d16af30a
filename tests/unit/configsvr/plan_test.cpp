#include "configsvr/balancer/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <ctime>
#include <functional>
#include <numeric>
#include <random>
#include <set>

#include "configsvr/balancer/settings.h"
#include "tests/unit/error_of.h"

namespace ostraca::configsvr {
namespace {

constexpr std::int64_t kChunk = 1000;

// A cluster that does at once what the planner says. No piece is larger than a move may be.
struct Simulation {
  explicit Simulation(std::size_t shards)
      : state{.chunk_bytes = kChunk,
              .shards = std::vector<ShardLoad>(shards),
              .draining = std::vector<bool>(shards),
              .zones = {std::vector<std::size_t>(shards)}} {
    std::iota(state.zones[0].begin(), state.zones[0].end(), 0);
  }

  void add(std::size_t count, Piece piece, std::int64_t bytes = kChunk) {
    state.pieces.insert(state.pieces.end(), count, piece);
    sizes.insert(sizes.end(), count, bytes);
    state.shards[piece.shard].bytes += static_cast<std::int64_t>(count) * bytes;
  }

  std::vector<PlannedMove> plan() const {
    std::vector<bool> busy(state.shards.size());
    return plan_moves(state, busy);
  }

  void apply(const std::vector<PlannedMove>& moves) {
    std::set<std::size_t> involved;
    for (const PlannedMove& move : moves) {
      Piece& piece = state.pieces[move.piece];
      involved.insert({piece.shard, move.to});
      state.shards[piece.shard].bytes -= sizes[move.piece];
      state.shards[move.to].bytes += sizes[move.piece];
      piece.shard = move.to;
    }
    REQUIRE(involved.size() == 2 * moves.size());
  }

  // Gives the number of rounds.
  int settle(int most_rounds) {
    int rounds = 0;
    for (std::vector<PlannedMove> moves; !(moves = plan()).empty(); apply(moves)) {
      REQUIRE(++rounds <= most_rounds);
    }
    return rounds;
  }

  std::int64_t gap() const {
    const auto [least, most] = std::ranges::minmax_element(state.shards, {}, &ShardLoad::bytes);
    return most->bytes - least->bytes;
  }

  // Touches the piece 0, which shard 0 has.
  void heat(std::int64_t per_second, const std::function<int(int)>& key_at) {
    state.shards[0].heat = per_second;
    for (int i = 0; i < 200; ++i)
      state.shards[0].touches.push_back({0, fmt::format("{:06}", key_at(i))});
  }

  Distribution state;
  std::vector<std::int64_t> sizes;
};

TEST_CASE("data moves only across a gap of three chunks") {
  Simulation cluster(2);
  cluster.add(3, {.shard = 0});
  cluster.add(1, {.shard = 1}, 1);
  CHECK(cluster.plan().empty());
  CHECK_FALSE(may_be_uneven(cluster.state));
  cluster.add(1, {.shard = 0}, 1);
  CHECK(may_be_uneven(cluster.state));
  CHECK(cluster.settle(1) == 1);
}

TEST_CASE("disjoint pairs of shards move side by side, and busy ones not at all") {
  Simulation cluster(4);
  cluster.add(20, {.shard = 0});
  cluster.add(20, {.shard = 1});
  CHECK(cluster.plan().size() == 2);
  std::vector<bool> busy{true, false, true, false};
  const std::vector<PlannedMove> moves = plan_moves(cluster.state, busy);
  REQUIRE(moves.size() == 1);
  CHECK(moves[0].to == 3);
  CHECK(std::ranges::count(busy, true) == 4);
  CHECK(cluster.settle(10) == 9);
}

TEST_CASE("zones come before draining, and that before size") {
  Simulation cluster(3);
  cluster.state.zones.push_back({0});
  cluster.state.draining[2] = true;
  cluster.add(30, {.shard = 0});
  cluster.add(1, {.shard = 2, .zone = 1});
  cluster.add(1, {.shard = 2});
  const std::vector<PlannedMove> first = cluster.plan();
  CHECK(first.at(0).reason == Reason::kZone);
  CHECK(first.at(0).to == 0);
  cluster.apply(first);
  CHECK(cluster.plan().at(0).reason == Reason::kDraining);
  cluster.settle(20);
  CHECK(cluster.state.shards[2].bytes == 0);
  CHECK(cluster.state.pieces[30].shard == 0);
}

TEST_CASE("a jumbo chunk does not move for size, but leaves a draining shard") {
  Simulation cluster(2);
  cluster.add(1, {.shard = 0, .jumbo = true}, 10 * kChunk);
  CHECK(cluster.plan().empty());
  cluster.state.draining[0] = true;
  CHECK(cluster.settle(1) == 1);
  cluster.state.draining[0] = false;
  CHECK(cluster.plan().empty());
}

TEST_CASE("any cluster settles with its zones obeyed and its draining shards empty") {
  std::mt19937 random(GENERATE(range(0, 100)));
  const std::size_t shards = 3 + random() % 6;
  Simulation cluster(shards);
  cluster.state.zones.push_back({0, 1});
  cluster.state.zones.push_back({1, shards - 1});
  cluster.state.draining[random() % shards] = true;
  for (int i = 0; i < 100; ++i) {
    const auto bytes = static_cast<std::int64_t>(random() % (kJumboChunks * kChunk + 1));
    cluster.add(1, {random() % shards, random() % 3}, bytes);
  }
  cluster.settle(300);
  for (const Piece& piece : cluster.state.pieces) {
    const std::vector<std::size_t>& members = cluster.state.zones[piece.zone];
    REQUIRE(std::ranges::count(members, piece.shard) == 1);
    REQUIRE_FALSE(cluster.state.draining[piece.shard]);
    for (const std::size_t other : members) {
      if (cluster.state.draining[other]) continue;
      REQUIRE(cluster.state.shards[piece.shard].bytes - cluster.state.shards[other].bytes <
              kGapChunks * kChunk);
    }
  }
}

TEST_CASE("part of a small range moves if that shares out its heat") {
  Simulation cluster(2);
  cluster.add(1, {.shard = 0});
  cluster.add(1, {.shard = 1});
  const auto spread = [](int i) { return i * 37 % 100; };

  SECTION("many keys are hot") {
    cluster.heat(10 * kLeastHeat, spread);
    const PlannedMove move = cluster.plan().at(0);
    CHECK(move.reason == Reason::kHeat);
    CHECK(cluster.state.shards[0].touches[move.first_touch].key == "000050");
    CHECK(cluster.state.shards[0].touches[move.end_touch].key == "000089");
  }
  SECTION("two keys are") {
    cluster.heat(10 * kLeastHeat, [](int i) { return i % 2; });
    CHECK(cluster.plan().size() == 1);
  }
  SECTION("one key has nearly all of it") {
    cluster.heat(10 * kLeastHeat, [&](int i) { return i % 10 == 0 ? spread(i) : 50; });
    CHECK(cluster.plan().empty());
  }
  SECTION("the hot spot wanders") {
    cluster.heat(10 * kLeastHeat, [](int i) { return i; });
    CHECK(cluster.plan().empty());
  }
  SECTION("the load is light") {
    cluster.heat(kLeastHeat - 1, spread);
    CHECK(cluster.plan().empty());
  }
  SECTION("the other shard is nearly as hot") {
    cluster.heat(10 * kLeastHeat, spread);
    cluster.state.shards[1].heat = 6 * kLeastHeat;
    CHECK(cluster.plan().empty());
  }
  SECTION("it takes too little for a move for size to bring it back") {
    cluster.heat(10 * kLeastHeat, spread);
    cluster.add(2, {.shard = 1});
    cluster.sizes[0] = cluster.plan().at(0).max_bytes;
    cluster.apply(cluster.plan());
    CHECK(cluster.gap() < kGapChunks * kChunk);
  }
}

TEST_CASE("a thousand shards with a million chunks settle, in rounds planned within a second") {
  constexpr std::size_t kShards = 1000;
  Simulation cluster(kShards);
  for (std::size_t shard = 0; shard < kShards; ++shard) {
    cluster.add(shard % 2 == 0 ? 1000 + shard % 20 : 1000 - (shard - 1) % 20, {.shard = shard});
  }
  REQUIRE(cluster.state.pieces.size() == 1'000'000);
  const std::clock_t began = std::clock();
  const std::size_t moves = cluster.plan().size();
  const double seconds = static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
  fmt::print("A round of {} moves took {:.3f} s to plan\n", moves, seconds);
  CHECK(seconds < 1);
  CHECK(moves > 400);
  cluster.settle(20);
  CHECK(cluster.gap() < kGapChunks * kChunk);
}

TEST_CASE("the active window may span midnight") {
  const ActiveWindow night = ActiveWindow::parse(Document{{"start", "23:00"}, {"stop", "6:30"}});
  CHECK(night.contains(23 * 60 + 1));
  CHECK(night.contains(6 * 60));
  CHECK_FALSE(night.contains(12 * 60));
  CHECK(test::error_of([] {
          ActiveWindow::parse(Document{{"start", "25:00"}, {"stop", "1:00"}});
        }) == ErrorCode::kBadValue);
}

}  // namespace
}  // namespace ostraca::configsvr
