#include "configsvr/chunks.h"

#include <algorithm>

#include "configsvr/balancer/settings.h"
#include "configsvr/chunk_changes.h"
#include "configsvr/placement.h"
#include "configsvr/zones.h"
#include "proto/json.h"
#include "shard/migration/load_messages.h"

namespace ostraca::configsvr {
namespace {

constexpr ErrorCode kNoSuchChunk{656452};
constexpr ErrorCode kRangeNotInOneChunk{11089203};

// A command's sharded collection, as it is now.
class Target {
 public:
  Target(Runner& runner, const Arguments& args)
      : cluster_(runner.cluster()),
        args_(args),
        view_(cluster_.catalog()),
        collection_(view_.require_sharded(args.full_namespace())),
        key_(collection_.key) {}

  const CatalogView& view() const { return view_; }
  const CollectionEntry& collection() const { return collection_; }

  Document given_bound(DocumentView given) const {
    Document bound = key_.bound_from_middle(given);
    require_valid_bound(key_, bound);
    return bound;
  }

  Bounds given_bounds() const {
    const std::vector<DocumentView> bounds = args_.documents("bounds");
    if (bounds.size() != 2) fail(ErrorCode::kBadValue, "bounds must be a lower and an upper bound");
    return {given_bound(bounds.front()), given_bound(bounds.back())};
  }

  // By `find` or `bounds`, or else the one that has the start of `min` or the end of `max`.
  ChunkEntry named_chunk() const {
    const Uuid& uuid = collection_.uuid;
    if (args_.has("min")) return view_.chunk_at(uuid, given_bound(args_.document("min")));
    if (args_.has("max")) return view_.chunk_below(uuid, given_bound(args_.document("max")));
    if (args_.has("find"))
      return view_.chunk_at(uuid, key_.bound_from_find(args_.document("find")));
    const Bounds named = given_bounds();
    ChunkEntry chunk = view_.chunk_at(uuid, named.min);
    if (equal(chunk.min, named.min) && equal(chunk.max, named.max)) return chunk;
    fail(kNoSuchChunk, "no chunk has the bounds [{}, {})", describe(named.min),
         describe(named.max));
  }

  // The part of that chunk which `min` and `max` leave.
  Bounds named_range(const ChunkEntry& chunk) const {
    Bounds part{chunk.min, chunk.max};
    if (args_.has("min")) part.min = given_bound(args_.document("min"));
    if (args_.has("max")) part.max = given_bound(args_.document("max"));
    if (compare(part.min, part.max) >= 0 || compare(part.max, chunk.max) > 0) {
      fail(kRangeNotInOneChunk, "[{}, {}) is not a range within one chunk", describe(part.min),
           describe(part.max));
    }
    return part;
  }

  // Where only one bound is given, the other lies no more than the chunk size away.
  void fit_to_chunk_size(Bounds& part, std::string_view shard) const {
    if (args_.has("min") == args_.has("max")) return;
    const shard::MeasureRange request{
        .ns = collection_.ns,
        .range = key_.range_of(part.min, part.max),
        .max_bytes = CollectionBalancing::read(view_, collection_.ns).chunk_bytes,
        .from_top = args_.has("max")};
    Document bound = cluster_.ask(shard, request).bound;
    if (!bound.empty()) (request.from_top ? part.min : part.max) = std::move(bound);
  }

  Document median_of(const ChunkEntry& chunk) const {
    const shard::FindMedian request{collection_.ns, key_.range_of(chunk.min, chunk.max)};
    Document bound = cluster_.ask(chunk.shard, request).bound;
    if (bound.empty()) {
      fail(ErrorCode::kCannotSplit, "the chunk [{}, {}) does not hold two different shard keys",
           describe(chunk.min), describe(chunk.max));
    }
    require_valid_bound(key_, bound);
    return bound;
  }

 private:
  Cluster& cluster_;
  const Arguments& args_;
  const CatalogView view_;
  const CollectionEntry collection_;
  const cluster::ShardKey key_;
};

int count_given(const Arguments& args, std::initializer_list<std::string_view> names) {
  int given = 0;
  for (const std::string_view name : names) given += args.has(name) ? 1 : 0;
  return given;
}

void require_find_or_bounds(const Arguments& args) {
  if (count_given(args, {"find", "bounds"}) == 1) return;
  fail(ErrorCode::kInvalidOptions, "{} needs exactly one of find and bounds", args.name());
}

// Gives the shards that may have the range's orphans.
ShardNames move_named(Runner& runner, const Arguments& args, const std::string& to) {
  // A move waits only for those of its own two shards, and the donor may change while it waits.
  for (std::string from = to;;) {
    Runner::Turn turn = runner.wait_turn(args.full_namespace().full(), {from, to});
    const Target target(runner, args);
    const ChunkEntry chunk = target.named_chunk();
    Bounds part = target.named_range(chunk);
    // This may be the repeat of a request that succeeded, whose donor is no longer known.
    if (chunk.shard == to) return shards_of(target.collection());
    target.view().require_open_shard(to);
    if (std::exchange(from, chunk.shard) != chunk.shard) continue;
    target.fit_to_chunk_size(part, from);
    move_range(runner, std::move(turn), target.collection(), {std::move(part), from, to});
    return {from};
  }
}

// Both commands honour forceJumbo and the secondary throttle as they are: no range is too large to
// move, and the recipient waits for each batch to reach a majority.
void move(Runner& runner, const Arguments& args, std::string_view to, bool wait_for_delete) {
  const ShardNames donors = move_named(runner, args, std::string(to));
  if (!wait_for_delete) return;
  for (const std::string& donor : donors) {
    runner.cluster().ask(donor, shard::DeleteOrphans{args.full_namespace()});
  }
}

}  // namespace

Document split(Runner& runner, const Arguments& args) {
  if (count_given(args, {"find", "bounds", "middle"}) != 1) {
    fail(ErrorCode::kInvalidOptions, "split needs exactly one of find, bounds and middle");
  }
  Runner::Turn turn = runner.wait_turn(args.full_namespace().full());
  const Target target(runner, args);
  const Document middle = args.has("middle") ? target.given_bound(args.document("middle"))
                                             : target.median_of(target.named_chunk());
  const ChunkEntry chunk = target.view().chunk_at(target.collection().uuid, middle);
  if (equal(middle, chunk.min) || equal(middle, chunk.max)) return {};
  recut(runner, std::move(turn), kSplit, {middle, chunk.max});
  return {};
}

Document merge_chunks(Runner& runner, const Arguments& args) {
  while (true) {
    Runner::Turn turn = runner.wait_turn(args.full_namespace().full());
    const Target target(runner, args);
    const Bounds range = target.given_bounds();
    const std::vector<ChunkEntry> chunks =
        chunks_within(target.view(), target.collection().uuid, range);
    const bool one_shard =
        std::ranges::count(chunks, chunks.front().shard, &ChunkEntry::shard) == std::ssize(chunks);
    if (!one_shard || !equal(chunks.front().min, range.min) ||
        !equal(chunks.back().max, range.max)) {
      fail(ErrorCode::kIllegalOperation, "[{}, {}) is not made of whole chunks of one shard",
           describe(range.min), describe(range.max));
    }
    if (chunks.size() == 1) return {};
    const ChunkEntry& last = chunks[std::min(chunks.size(), kMaxChunksPerChange) - 1];
    recut(runner, std::move(turn), kMerge, {range.min, last.max});
  }
}

Document merge_all_chunks_on_shard(Runner& runner, const Arguments& args) {
  const MergeScope scope{
      .shard = runner.cluster().catalog().require_shard(args.string("shard")).name,
      .max_chunks = args.optional_count("maxNumberOfChunksToMerge").value_or(INT64_MAX)};
  const std::int64_t merged = merge_neighbours(runner, args.full_namespace(), scope);
  return {{"numMergedChunks", Value::narrowest(merged)}};
}

Document clear_jumbo_flag(Runner& runner, const Arguments& args) {
  require_find_or_bounds(args);
  Runner::Turn turn = runner.wait_turn(args.full_namespace().full());
  const ChunkEntry chunk = Target(runner, args).named_chunk();
  if (chunk.jumbo) recut(runner, std::move(turn), kFlagJumbo, {chunk.min, chunk.max}, false);
  return {};
}

Document move_chunk(Runner& runner, const Arguments& args) {
  require_find_or_bounds(args);
  const Date began = Date::now();
  move(runner, args, args.string("to"), args.flag("_waitForDelete"));
  return {{"millis", Value::narrowest(Date::now().millis - began.millis)}};
}

Document move_range(Runner& runner, const Arguments& args) {
  if (count_given(args, {"min", "max"}) == 0) {
    fail(ErrorCode::kInvalidOptions, "moveRange needs min, max or both");
  }
  move(runner, args, args.string("toShard"), args.flag("waitForDelete"));
  return {};
}

}  // namespace ostraca::configsvr
