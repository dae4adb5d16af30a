#include "configsvr/chunk_changes.h"

#include <algorithm>
#include <utility>

#include "configsvr/placement.h"
#include "configsvr/zones.h"
#include "server/fail_points.h"

namespace ostraca::configsvr {
namespace {

Bounds decode_bounds(DocumentView details) {
  const Fields fields(details, "details");
  return {Document(fields.document("min")), Document(fields.document("max"))};
}

// Replaces the `old` chunks by `part` and by what they have on either side of it.
void carve(CatalogEdit& edit, CollectionEntry& collection, std::span<const ChunkEntry> old,
           ChunkEntry part) {
  for (const ChunkEntry& chunk : old) edit.erase(Table::kChunks, chunk.id);
  const ChunkEntry below{.min = old.front().min, .max = part.min, .shard = old.front().shard};
  const ChunkEntry above{.min = part.max, .max = old.back().max, .shard = old.back().shard};
  for (ChunkEntry chunk : {below, std::move(part), above}) {
    if (equal(chunk.min, chunk.max)) continue;
    chunk.id = ObjectId::generate();
    chunk.uuid = collection.uuid;
    put_chunk(edit, collection, std::move(chunk));
  }
}

void commit_recut(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  const Bounds range = decode_bounds(operation.details);
  CollectionEntry collection = view.require_collection(operation.ns());
  const std::vector<ChunkEntry> old = chunks_within(view, collection.uuid, range);
  carve(edit, collection, old,
        {.min = range.min,
         .max = range.max,
         .shard = old.front().shard,
         .jumbo = operation.details["jumbo"].truthy()});
  edit.set(Table::kCollections, collection.encode());
}

struct Move : RangeMove {
  shard::Definition definition;

  Document encode() const {
    return {{"min", range.min},
            {"max", range.max},
            {"from", from},
            {"to", to},
            {"reason", reason.empty() ? Value() : Value(reason)},
            {"definition", definition.encode()}};
  }
  static Move decode(DocumentView details) {
    const Fields fields(details, "details");
    return {{decode_bounds(details), std::string(fields.string("from")),
             std::string(fields.string("to")), std::string(fields.string_or("reason", ""))},
            shard::Definition::decode(fields.document("definition"))};
  }
};

Document prepare_move(Cluster& cluster, const Operation& operation) {
  const Move move = Move::decode(operation.details);
  const CollectionEntry collection = cluster.catalog().require_collection(operation.ns());
  const shard::ReceiveRange request{
      .ns = collection.ns,
      .fence = operation.fence,
      .range = cluster::ShardKey(collection.key).range_of(move.range.min, move.range.max),
      .key = collection.key,
      .definition = move.definition,
      .donor = cluster.shard(move.from).connection_string().to_string()};
  cluster.ask(move.to, request, cluster::Retry::kIfNotRun);
  return {};
}

// The recipient is listed even after a failure, since it may have the collection by now.
void commit_move(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  const Move move = Move::decode(operation.details);
  CollectionEntry collection = view.require_collection(operation.ns());
  if (!operation.failure) {
    const auto& [min, max] = move.range;
    const std::vector<ChunkEntry> old = chunks_within(view, collection.uuid, move.range);
    const bool whole = equal(old.front().min, min) && equal(old.front().max, max);
    carve(edit, collection, old,
          {.min = min, .max = max, .shard = move.to, .jumbo = whole && old.front().jumbo});
  }
  raise_versions(collection, {move.from, move.to}, *operation.version);
  edit.set(Table::kCollections, collection.encode());
}

// The donor serves reads of the range until it is told, so the recipient may take no write before.
void publish_move(Cluster& cluster, const Operation& operation) {
  const Move move = Move::decode(operation.details);
  const shard::SetCollectionPlacement base{.ns = operation.ns(), .definition = move.definition};
  if (operation.failure) return publish_placement(cluster, {move.from, move.to}, base);
  fail_points::at_migration_phase("committed");
  publish_placement(cluster, {move.from}, base);
  fail_points::at_migration_phase("released");
  publish_placement(cluster, {move.to}, base);
}

struct Run {
  Bounds range;
  std::int64_t chunks = 0;
};

// The first that begins at or above the key `from`, which is moved to its start.
std::optional<Run> next_run(const ChunkList& chunks, const ZoneRanges& zones,
                            const MergeScope& scope, std::string& from) {
  const auto is_free = [&scope](const ChunkEntry& chunk) {
    return !chunk.jumbo && chunk.lastmod <= scope.unchanged_since &&
           (scope.shard.empty() || chunk.shard == scope.shard);
  };
  const std::int64_t most = std::min<std::int64_t>(scope.max_chunks, kMaxChunksPerChange);
  for (auto first = chunks.lower_bound(from); first != chunks.end(); ++first) {
    if (!is_free(first->second)) continue;
    const std::string_view zone_end = zones.stretch_at(first->first).end;
    auto last = first;
    std::int64_t count = 1;
    for (auto next = std::next(first); next != chunks.end() && count < most; ++next, ++count) {
      const auto& [key, chunk] = *next;
      if (key >= zone_end || chunk.shard != first->second.shard || !is_free(chunk)) break;
      last = next;
    }
    if (count == 1) continue;
    from = first->first;
    return Run{{first->second.min, last->second.max}, count};
  }
  return std::nullopt;
}

}  // namespace

const OperationKind kSplit{.name = "split", .commit = commit_recut};
const OperationKind kMerge{.name = "merge", .commit = commit_recut};
const OperationKind kFlagJumbo{.name = "flagJumbo", .commit = commit_recut};
// A transfer lives in the memory of the primaries that began it, and the donor may be frozen.
const OperationKind kMove{.name = "moveChunk.from",
                          .prepare = prepare_move,
                          .prepare_repeatable = false,
                          .commit = commit_move,
                          .publish = publish_move};

std::vector<ChunkEntry> chunks_within(const CatalogView& view, const Uuid& collection,
                                      const Bounds& range) {
  std::vector<ChunkEntry> chunks{view.chunk_at(collection, range.min)};
  const Document later{{"uuid", collection},
                       {"min", Document{{"$gt", range.min}, {"$lt", range.max}}}};
  view.scan(Table::kChunks, later, Document{{"min", 1}}, [&chunks](DocumentView chunk) {
    chunks.push_back(ChunkEntry::decode(chunk));
    return true;
  });
  return chunks;
}

void recut(Runner& runner, Runner::Turn turn, const OperationKind& kind, const Bounds& range,
           bool jumbo) {
  runner.run(std::move(turn), kind, {{"min", range.min}, {"max", range.max}, {"jumbo", jumbo}});
}

void move_range(Runner& runner, Runner::Turn turn, const CollectionEntry& collection,
                const RangeMove& move) {
  Cluster& cluster = runner.cluster();
  const Move details{move, fetch_definition(cluster, collection.ns, move.from)};
  refuse_stray_collection(cluster, collection.ns, move.to, collection.uuid);
  runner.run(std::move(turn), kMove, details.encode());
}

std::int64_t merge_neighbours(Runner& runner, const Namespace& ns, const MergeScope& scope) {
  MergeScope rest = scope;
  for (std::string from;;) {
    Runner::Turn turn = runner.wait_turn(ns.full());
    const CatalogView view = runner.cluster().catalog();
    const CollectionEntry collection = view.require_sharded(ns);
    const ZoneRanges zones(view, ns, cluster::ShardKey(collection.key));
    std::optional<Run> run;
    runner.cluster().chunk_lists.visit(view, collection, [&](const ChunkList& chunks) {
      run = next_run(chunks, zones, rest, from);
    });
    if (!run) return scope.max_chunks - rest.max_chunks;
    recut(runner, std::move(turn), kMerge, run->range);
    rest.max_chunks -= run->chunks;
  }
}

}  // namespace ostraca::configsvr
