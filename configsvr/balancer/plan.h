#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// The balancer's decisions, free of I/O. Shards, zones and pieces are positions in their lists.
namespace ostraca::configsvr {

// Sizes are evened out across a gap of this many chunk sizes. No such move carries more than
// kJumboChunks, which is less, so each lowers the sum of the sizes' squares, and none is undone.
inline constexpr std::int64_t kGapChunks = 3;
inline constexpr std::int64_t kJumboChunks = 2;
// A shard that has fewer touches of a collection in a second is never called hot.
inline constexpr std::int64_t kLeastHeat = 1000;

// Neighbouring chunks of one shard, within one zone.
struct Piece {
  std::size_t shard = 0;
  std::size_t zone = 0;
  bool jumbo = false;
};

struct Touch {
  std::size_t piece = 0;
  std::string key;
};

// Of one collection.
struct ShardLoad {
  std::int64_t bytes = 0;
  std::int64_t heat = 0;
  std::vector<Touch> touches;  // A sample of the heat, oldest first.
};

struct Distribution {
  std::int64_t chunk_bytes = 0;
  std::vector<ShardLoad> shards;
  std::vector<bool> draining;  // By shard.
  // The shards of each. Keys outside all zones count as one more, which has every shard.
  std::vector<std::vector<std::size_t>> zones;
  std::vector<Piece> pieces;
};

enum class Reason : std::uint8_t { kZone, kDraining, kSize, kHeat };  // The most urgent first.

struct PlannedMove {
  Reason reason{};
  std::size_t piece = 0;
  std::size_t to = 0;
  // It takes this much from the start of the piece.
  std::int64_t max_bytes = 0;
  // Or for kHeat, the keys from one of the donor's touches up to another, if they fit that size.
  std::size_t first_touch = 0;
  std::size_t end_touch = 0;
};

// Moves that can run side by side, the most urgent first. They leave out the shards that are
// `busy`, and mark their own.
std::vector<PlannedMove> plan_moves(const Distribution& distribution, std::vector<bool>& busy);

// False if neither sizes nor heat could call for a move, wherever the pieces lie.
bool may_be_uneven(const Distribution& distribution);

}  // namespace ostraca::configsvr
