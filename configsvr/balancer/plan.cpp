#include "configsvr/balancer/plan.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

namespace ostraca::configsvr {
namespace {

// A move for heat must bring the hotter of its two shards down to this part of the donor's heat.
constexpr double kCooledShare = 0.85;
constexpr std::size_t kLeastTouches = 32;
// This part of a piece's touches, at either end, may be strays far from the hot range.
constexpr std::size_t kStrayDivisor = 10;

// Whether moving the keys from `min` up to `max` cools the donor enough, without passing the
// trouble on. Each half of the window must say so: chance seldom does that, and a hot spot that
// wanders never does.
bool cools(const ShardLoad& donor, std::int64_t recipient_heat, std::string_view min,
           std::string_view max) {
  const auto heat = static_cast<double>(donor.heat);
  const auto cools_in = [&](std::span<const Touch> touches) {
    const auto inside = std::ranges::count_if(
        touches, [&](const Touch& touch) { return min <= touch.key && touch.key < max; });
    const double moved = heat * static_cast<double>(inside) / static_cast<double>(touches.size());
    return std::max(heat - moved, static_cast<double>(recipient_heat) + moved) <=
           kCooledShare * heat;
  };
  const std::span<const Touch> touches = donor.touches;
  return cools_in(touches.first(touches.size() / 2)) &&
         cools_in(touches.subspan(touches.size() / 2));
}

// Those of the piece that has the most, in the order of their keys.
std::vector<std::size_t> hottest_touches(std::span<const Touch> touches) {
  std::vector<std::size_t> order(touches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [touches](std::size_t i) -> const auto& { return touches[i].key; });
  std::span<const std::size_t> hottest;
  for (auto first = order.begin(); first != order.end();) {
    const auto beyond = std::find_if(first, order.end(), [&](std::size_t i) {
      return touches[i].piece != touches[*first].piece;
    });
    if (beyond - first > std::ssize(hottest)) hottest = {first, beyond};
    first = beyond;
  }
  return {hottest.begin(), hottest.end()};
}

class Planner {
 public:
  Planner(const Distribution& distribution, std::vector<bool>& busy)
      : distribution_(distribution), shards_(distribution.shards), busy_(busy) {
    for (const std::vector<std::size_t>& members : distribution.zones) {
      Zone& zone = zones_.emplace_back(Zone{.holdings = std::vector<Holding>(shards_.size())});
      for (const std::size_t shard : members) {
        zone.holdings[shard].is_member = true;
        if (!distribution.draining[shard]) zone.open.push_back(shard);
      }
      std::ranges::sort(zone.open, {}, [this](std::size_t shard) {
        return std::pair(shards_[shard].bytes, shard);
      });
    }
    for (std::size_t i = distribution.pieces.size(); i-- > 0;) {
      const Piece& piece = distribution.pieces[i];
      Holding& holding = zones_[piece.zone].holdings[piece.shard];
      holding.first = i;
      if (!piece.jumbo) holding.first_divisible = i;
    }
  }

  std::vector<PlannedMove> plan() {
    for (const Zone& zone : zones_) evict(zone, Reason::kZone);
    for (const Zone& zone : zones_) evict(zone, Reason::kDraining);
    for (const Zone& zone : zones_) even_out(zone);
    if (moves_.empty()) {
      for (std::size_t shard = 0; shard < shards_.size(); ++shard) cool(shard);
    }
    return std::move(moves_);
  }

 private:
  // One shard's pieces in one zone.
  struct Holding {
    bool is_member = false;
    std::optional<std::size_t> first;
    std::optional<std::size_t> first_divisible;
  };
  struct Zone {
    std::vector<Holding> holdings;  // By shard.
    std::vector<std::size_t> open;  // The members that may receive, the lightest first.
  };

  std::optional<std::size_t> lightest_free(const Zone& zone) const {
    const auto found =
        std::ranges::find_if(zone.open, [this](std::size_t shard) { return !busy_[shard]; });
    return found == zone.open.end() ? std::nullopt : std::optional(*found);
  }

  void add(const PlannedMove& move) {
    busy_[distribution_.pieces[move.piece].shard] = true;
    busy_[move.to] = true;
    moves_.push_back(move);
  }

  // Takes pieces from the shards that may not keep them, for this reason.
  void evict(const Zone& zone, Reason reason) {
    for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
      const Holding& holding = zone.holdings[shard];
      const bool misplaced =
          reason == Reason::kZone ? !holding.is_member : distribution_.draining[shard];
      if (!misplaced || !holding.first || busy_[shard]) continue;
      const std::optional<std::size_t> to = lightest_free(zone);
      if (!to) return;
      add({reason, *holding.first, *to, distribution_.chunk_bytes});
    }
  }

  void even_out(const Zone& zone) {
    for (auto donor = zone.open.rbegin(); donor != zone.open.rend(); ++donor) {
      const std::optional<std::size_t> piece = zone.holdings[*donor].first_divisible;
      if (!piece || busy_[*donor]) continue;
      const std::size_t to = *lightest_free(zone);
      if (shards_[*donor].bytes - shards_[to].bytes < kGapChunks * distribution_.chunk_bytes)
        return;
      add({Reason::kSize, *piece, to, distribution_.chunk_bytes});
    }
  }

  void cool(std::size_t donor) {
    const ShardLoad& load = shards_[donor];
    if (busy_[donor] || load.heat < kLeastHeat || load.touches.size() < kLeastTouches) return;
    const std::vector<std::size_t> hot = hottest_touches(load.touches);
    const std::size_t piece = load.touches[hot.front()].piece;
    const Zone& zone = zones_[distribution_.pieces[piece].zone];
    const std::optional<std::size_t> to = coolest_free(zone);
    if (!to || 2 * shards_[*to].heat > load.heat) return;
    const std::int64_t room = room_between(zone, donor, *to);
    if (room <= 0) return;

    // From the median touch, up or down, by no more than would level the two shards.
    const auto wanted = static_cast<std::size_t>(std::ssize(load.touches) *
                                                 (load.heat - shards_[*to].heat) / (2 * load.heat));
    const std::size_t middle = hot.size() / 2;
    const std::size_t reach = std::min(wanted, (hot.size() - 1) / 2 - hot.size() / kStrayDivisor);
    for (const std::size_t start : {middle, middle - reach}) {
      const std::size_t first = hot[start];
      const std::size_t end = hot[start + reach];
      if (cools(load, shards_[*to].heat, load.touches[first].key, load.touches[end].key)) {
        return add({Reason::kHeat, piece, *to, room, first, end});
      }
    }
  }

  std::optional<std::size_t> coolest_free(const Zone& zone) const {
    std::optional<std::size_t> coolest;
    for (const std::size_t shard : zone.open) {
      if (busy_[shard]) continue;
      if (!coolest || shards_[shard].heat < shards_[*coolest].heat) coolest = shard;
    }
    return coolest;
  }

  // The most that can move for heat without opening a gap that a move for size would close again.
  std::int64_t room_between(const Zone& zone, std::size_t donor, std::size_t to) const {
    const std::int64_t widest = std::max(shards_[to].bytes - shards_[zone.open.front()].bytes,
                                         shards_[zone.open.back()].bytes - shards_[donor].bytes);
    const std::int64_t slack = kGapChunks * distribution_.chunk_bytes - 1 - widest;
    return std::min(distribution_.chunk_bytes, slack / 2);
  }

  const Distribution& distribution_;
  std::span<const ShardLoad> shards_;
  std::vector<bool>& busy_;
  std::vector<Zone> zones_;
  std::vector<PlannedMove> moves_;
};

}  // namespace

std::vector<PlannedMove> plan_moves(const Distribution& distribution, std::vector<bool>& busy) {
  return Planner(distribution, busy).plan();
}

bool may_be_uneven(const Distribution& distribution) {
  const std::vector<ShardLoad>& shards = distribution.shards;
  if (shards.empty()) return false;
  const auto [lightest, heaviest] = std::ranges::minmax_element(shards, {}, &ShardLoad::bytes);
  const auto [coolest, hottest] = std::ranges::minmax_element(shards, {}, &ShardLoad::heat);
  return heaviest->bytes - lightest->bytes >= kGapChunks * distribution.chunk_bytes ||
         hottest->heat >= std::max(kLeastHeat, 2 * coolest->heat);
}

}  // namespace ostraca::configsvr
