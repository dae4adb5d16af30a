#include "configsvr/balancer/errands.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "configsvr/balancer/settings.h"
#include "configsvr/placement.h"
#include "configsvr/zones.h"

namespace ostraca::configsvr {
namespace {

// A long index build or resharding must not hold up the round's other moves.
constexpr std::chrono::seconds kTurnPatience{1};

// In the order of Reason.
constexpr std::string_view kReasonNames[] = {"zoneViolation", "draining", "chunksImbalance",
                                             "hotRange"};

// Puts one collection into the planner's terms, and its plan back. It refers to its arguments.
class Survey {
 public:
  Survey(const CatalogView& view, const CollectionEntry& collection,
         std::span<const ShardEntry> shards, std::span<const shard::CollectionLoad* const> loads)
      : collection_(collection),
        shards_(shards),
        loads_(loads),
        key_(collection.key),
        zones_(view, collection.ns, key_),
        distribution_{.chunk_bytes = CollectionBalancing::read(view, collection.ns).chunk_bytes} {
    for (std::size_t i = 0; i < shards.size(); ++i) {
      shard_positions_[shards[i].name] = i;
      distribution_.draining.push_back(shards[i].draining);
      ShardLoad& load = distribution_.shards.emplace_back();
      if (loads[i] != nullptr) load = {loads[i]->bytes, loads[i]->heat};
    }
  }

  // Tells without reading the chunks.
  bool is_at_rest() const {
    const bool drains = std::ranges::any_of(
        shards_of(collection_),
        [this](const std::string& name) { return shards_[position_of(name)].draining; });
    return !drains && zones_.ranges().empty() && !may_be_uneven(distribution_);
  }

  std::vector<Errand> plan(const ChunkList& chunks, std::vector<bool>& busy) {
    add_zones();
    for (auto chunk = chunks.begin(); chunk != chunks.end(); ++chunk) {
      const auto next = std::next(chunk);
      add_chunk(chunk->second, chunk->first,
                next == chunks.end() ? cluster::kKeyLimit : next->first);
    }
    add_touches();
    std::vector<Errand> errands;
    for (const PlannedMove& move : plan_moves(distribution_, busy)) errands.push_back(errand(move));
    return errands;
  }

 private:
  // Where a piece lies.
  struct Extent {
    std::string_view min_key;
    const Document* min = nullptr;
    const Document* max = nullptr;
    const ZoneRange* zone_range = nullptr;
    std::size_t chunks = 1;
  };

  std::size_t position_of(std::string_view shard) const {
    const auto found = shard_positions_.find(shard);
    if (found == shard_positions_.end())
      fail(ErrorCode::kShardNotFound, "Shard {} not found", shard);
    return found->second;
  }

  void add_zones() {
    std::vector<std::size_t>& all = distribution_.zones.emplace_back(shards_.size());
    std::iota(all.begin(), all.end(), 0);
    for (const ZoneRange& range : zones_.ranges()) {
      if (!zone_positions_.emplace(range.zone, distribution_.zones.size()).second) continue;
      std::vector<std::size_t>& members = distribution_.zones.emplace_back();
      for (std::size_t i = 0; i < shards_.size(); ++i) {
        if (std::ranges::count(shards_[i].zones, range.zone) > 0) members.push_back(i);
      }
    }
  }

  void add_chunk(const ChunkEntry& chunk, std::string_view min_key, std::string_view max_key) {
    for (const Document* min = &chunk.min;;) {
      const ZoneRanges::Stretch stretch = zones_.stretch_at(min_key);
      const bool is_last = stretch.end >= max_key;
      const std::size_t zone = stretch.range ? zone_positions_.at(stretch.range->zone) : 0;
      add_piece({position_of(chunk.shard), zone, chunk.jumbo},
                {min_key, min, is_last ? &chunk.max : stretch.end_bound, stretch.range});
      if (is_last) return;
      min_key = stretch.end;
      min = stretch.end_bound;
    }
  }

  void add_piece(const Piece& piece, const Extent& extent) {
    if (!extents_.empty()) {
      const Piece& last = distribution_.pieces.back();
      Extent& grown = extents_.back();
      if (last.shard == piece.shard && grown.zone_range == extent.zone_range && !last.jumbo &&
          !piece.jumbo && grown.chunks < kMaxChunksPerChange) {
        grown.max = extent.max;
        ++grown.chunks;
        return;
      }
    }
    distribution_.pieces.push_back(piece);
    extents_.push_back(extent);
  }

  void add_touches() {
    for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
      if (loads_[shard] == nullptr) continue;
      touched_.resize(shards_.size());
      for (const Document& bound : loads_[shard]->touched) {
        std::string key = key_.key_of_bound(bound);
        const auto beyond = std::ranges::upper_bound(extents_, key, {}, &Extent::min_key);
        if (beyond == extents_.begin()) continue;
        const auto piece = static_cast<std::size_t>(beyond - extents_.begin()) - 1;
        // A read may ask a shard for a key that it does not own.
        if (distribution_.pieces[piece].shard != shard) continue;
        distribution_.shards[shard].touches.push_back({piece, std::move(key)});
        touched_[shard].push_back(&bound);
      }
    }
  }

  Errand errand(const PlannedMove& move) const {
    const std::size_t from = distribution_.pieces[move.piece].shard;
    const Extent& extent = extents_[move.piece];
    Bounds range = move.reason == Reason::kHeat
                       ? Bounds{*touched_[from][move.first_touch], *touched_[from][move.end_touch]}
                       : Bounds{*extent.min, *extent.max};
    return {.ns = collection_.ns,
            .uuid = collection_.uuid,
            .reason = move.reason,
            .move = {std::move(range), shards_[from].name, shards_[move.to].name,
                     std::string(name_of(move.reason))},
            .max_bytes = move.max_bytes};
  }

  const CollectionEntry& collection_;
  std::span<const ShardEntry> shards_;
  std::span<const shard::CollectionLoad* const> loads_;
  const cluster::ShardKey key_;
  const ZoneRanges zones_;
  std::map<std::string_view, std::size_t> shard_positions_;
  std::map<std::string_view, std::size_t> zone_positions_;
  Distribution distribution_;
  std::vector<Extent> extents_;                        // By piece.
  std::vector<std::vector<const Document*>> touched_;  // By shard and touch.
};

// The errand's collection, if the range is still the donor's and the recipient may still take it.
std::optional<CollectionEntry> confirm(const CatalogView& view, const Errand& errand) {
  std::optional<CollectionEntry> collection = view.collection(errand.ns);
  const Bounds& range = errand.move.range;
  if (!collection || collection->uuid != errand.uuid) return std::nullopt;
  if (std::ranges::count(view.open_shards(), errand.move.to, &ShardEntry::name) == 0) {
    return std::nullopt;
  }
  if (collection->key.view().count() != range.min.view().count()) return std::nullopt;
  for (const ChunkEntry& chunk : chunks_within(view, errand.uuid, range)) {
    if (chunk.shard != errand.move.from) return std::nullopt;
  }
  return collection;
}

bool flag_jumbo(Runner& runner, const Errand& errand, const Bounds& range) {
  std::optional<Runner::Turn> turn = runner.try_turn(kTurnPatience, errand.ns.full());
  if (!turn || !confirm(runner.cluster().catalog(), errand)) return false;
  recut(runner, std::move(*turn), kFlagJumbo, range, true);
  return true;
}

}  // namespace

std::string_view name_of(Reason reason) { return kReasonNames[static_cast<std::size_t>(reason)]; }

std::vector<Errand> plan_errands(Cluster& cluster, const CatalogView& view,
                                 const CollectionEntry& collection,
                                 std::span<const ShardEntry> shards,
                                 std::span<const shard::CollectionLoad* const> loads,
                                 std::vector<bool>& busy) {
  Survey survey(view, collection, shards, loads);
  std::vector<Errand> errands;
  if (survey.is_at_rest()) return errands;
  cluster.chunk_lists.visit(view, collection, [&](const ChunkList& chunks) {
    net::run_blocking([&] { errands = survey.plan(chunks, busy); });
  });
  return errands;
}

bool run_errand(Runner& runner, const Errand& errand) {
  Cluster& cluster = runner.cluster();
  RangeMove move = errand.move;
  std::optional<Runner::Turn> turn =
      runner.try_turn(kTurnPatience, errand.ns.full(), {move.from, move.to});
  const std::optional<CollectionEntry> collection = confirm(cluster.catalog(), errand);
  if (!turn || !collection) return false;

  const cluster::ShardKey key(collection->key);
  const auto [bound, bytes] = cluster.ask(
      move.from, shard::MeasureRange{errand.ns, key.range_of(move.range.min, move.range.max),
                                     errand.max_bytes});
  if (errand.reason == Reason::kHeat && (!bound.empty() || bytes > errand.max_bytes)) return false;
  if (!bound.empty()) move.range.max = bound;
  if (errand.reason == Reason::kSize && bytes > kJumboChunks * errand.max_bytes) {
    turn.reset();
    return flag_jumbo(runner, errand, move.range);
  }
  move_range(runner, std::move(*turn), *collection, move);
  // Deleting keeps pace with moving, and the next round's sizes are exact.
  cluster.ask(move.from, shard::DeleteOrphans{errand.ns});
  return true;
}

void review_jumbo(Runner& runner, const Namespace& ns, const ChunkEntry& chunk) {
  Cluster& cluster = runner.cluster();
  const CatalogView before = cluster.catalog();
  const std::int64_t chunk_bytes = CollectionBalancing::read(before, ns).chunk_bytes;
  const cluster::ShardKey key(before.require_sharded(ns).key);
  const shard::MeasureRange request{ns, key.range_of(chunk.min, chunk.max), chunk_bytes};
  if (cluster.ask(chunk.shard, request).bytes > kJumboChunks * chunk_bytes) return;

  std::optional<Runner::Turn> turn = runner.try_turn(kTurnPatience, ns.full());
  const CatalogView now = cluster.catalog();
  if (!turn || now.require_sharded(ns).uuid != chunk.uuid) return;
  if (now.chunk_at(chunk.uuid, chunk.min).lastmod != chunk.lastmod) return;
  recut(runner, std::move(*turn), kFlagJumbo, {chunk.min, chunk.max}, false);
}

}  // namespace ostraca::configsvr
