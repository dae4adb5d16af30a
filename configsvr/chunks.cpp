#include "configsvr/chunks.h"

#include "configsvr/placement.h"
#include "proto/json.h"
#include "server/cluster/shard_key.h"
#include "server/fail_points.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;

constexpr ErrorCode kNoSuchChunk{656452};
constexpr ErrorCode kRangeNotInOneChunk{11089203};

struct Bounds {
  Document min;
  Document max;
};

// Gives `part` of a chunk to a shard, and leaves what lies on either side as chunks of their own.
void carve(CatalogEdit& edit, CollectionEntry& collection, const ChunkEntry& chunk,
           const Bounds& part, const std::string& shard) {
  ObjectId id = chunk.id;
  const auto put = [&](const Document& min, const Document& max, const std::string& owner) {
    if (equal(min, max)) return;
    put_chunk(edit, collection,
              {std::exchange(id, ObjectId::generate()), chunk.uuid, min, max, owner});
  };
  put(chunk.min, part.min, chunk.shard);
  put(part.min, part.max, shard);
  put(part.max, chunk.max, chunk.shard);
}

struct Cut {
  Document middle;

  Document encode() const { return {{"middle", middle}}; }
  static Cut decode(DocumentView details) {
    return {Document(Fields(details, "details").document("middle"))};
  }
};

void commit_split(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  const Cut cut = Cut::decode(operation.details);
  CollectionEntry collection = view.require_collection(operation.ns());
  const ChunkEntry chunk = view.chunk_at(collection.uuid, cut.middle);
  carve(edit, collection, chunk, {cut.middle, chunk.max}, chunk.shard);
  edit.set(Table::kCollections, collection.encode());
}

struct Move {
  Bounds part;  // Of one chunk.
  std::string from;
  std::string to;
  shard::Definition definition;

  Document encode() const {
    return {{"min", part.min},
            {"max", part.max},
            {"from", from},
            {"to", to},
            {"definition", definition.encode()}};
  }
  static Move decode(DocumentView details) {
    const Fields fields(details, "details");
    return {{Document(fields.document("min")), Document(fields.document("max"))},
            std::string(fields.string("from")),
            std::string(fields.string("to")),
            shard::Definition::decode(fields.document("definition"))};
  }
};

Document prepare_move(Cluster& cluster, const Operation& operation) {
  const Move move = Move::decode(operation.details);
  const CollectionEntry collection = cluster.catalog().require_collection(operation.ns());
  const shard::ReceiveRange request{
      .ns = collection.ns,
      .fence = operation.fence,
      .range = ShardKey(collection.key).range_of(move.part.min, move.part.max),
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
    carve(edit, collection, view.chunk_at(collection.uuid, move.part.min), move.part, move.to);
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

// A command's sharded collection, locked.
class Target {
 public:
  Target(Runner& runner, const Arguments& args)
      : runner_(runner),
        args_(args),
        turn_(runner.wait_turn(args.full_namespace().full())),
        view_(runner.cluster().catalog()),
        collection_(view_.require_sharded(args.full_namespace())),
        key_(collection_.key) {}

  void split() {
    const Cut cut{args_.has("middle") ? given_bound(args_.document("middle"))
                                      : median_of(named_chunk())};
    const ChunkEntry chunk = view_.chunk_at(collection_.uuid, cut.middle);
    if (equal(cut.middle, chunk.min) || equal(cut.middle, chunk.max)) return;
    require_small(cut.middle);
    runner_.run(std::move(turn_), kSplit, cut.encode());
  }

  // By `find` or `bounds`.
  ChunkEntry named_chunk() const {
    if (args_.has("find")) {
      return view_.chunk_at(collection_.uuid, key_.bound_from_find(args_.document("find")));
    }
    const std::vector<DocumentView> bounds = args_.documents("bounds");
    if (bounds.size() != 2) fail(ErrorCode::kBadValue, "bounds must be a lower and an upper bound");
    const Bounds named{given_bound(bounds.front()), given_bound(bounds.back())};
    ChunkEntry chunk = view_.chunk_at(collection_.uuid, named.min);
    if (equal(chunk.min, named.min) && equal(chunk.max, named.max)) return chunk;
    fail(kNoSuchChunk, "no chunk has the bounds [{}, {})", describe(named.min),
         describe(named.max));
  }

  // By `min`, `max` or both; the one that is left out is the chunk's.
  Bounds named_range() const {
    Bounds part;
    if (args_.has("min")) part.min = given_bound(args_.document("min"));
    if (args_.has("max")) part.max = given_bound(args_.document("max"));
    const ChunkEntry chunk = part.min.empty() ? view_.chunk_below(collection_.uuid, part.max)
                                              : view_.chunk_at(collection_.uuid, part.min);
    if (part.min.empty()) part.min = chunk.min;
    if (part.max.empty()) part.max = chunk.max;
    if (compare(part.min, part.max) >= 0 || compare(part.max, chunk.max) > 0) {
      fail(kRangeNotInOneChunk, "[{}, {}) is not a range within one chunk", describe(part.min),
           describe(part.max));
    }
    require_small(part.min);
    require_small(part.max);
    return part;
  }

  void move(Bounds part, std::string_view to, bool wait_for_delete) {
    Cluster& cluster = runner_.cluster();
    const Namespace& ns = collection_.ns;
    Move move{.part = std::move(part), .to = view_.require_shard(to).name};
    move.from = view_.chunk_at(collection_.uuid, move.part.min).shard;
    ShardNames donors{move.from};
    if (move.from == move.to) {
      // This may be the repeat of a request that succeeded, whose donor is no longer known.
      donors = shards_of(collection_);
      turn_ = {};
    } else {
      move.definition = fetch_definition(cluster, ns, move.from);
      refuse_stray_collection(cluster, ns, move.to, collection_.uuid);
      runner_.run(std::move(turn_), kMove, move.encode());
    }
    if (!wait_for_delete) return;
    for (const std::string& donor : donors) cluster.ask(donor, shard::DeleteOrphans{ns});
  }

 private:
  Document given_bound(DocumentView given) const {
    Document bound = key_.bound_from_middle(given);
    if (const std::optional<std::size_t> field = key_.hashed_field()) {
      const Type type = bound[key_.paths()[*field].dotted()].type();
      if (type != Type::kLong && type != Type::kMinKey && type != Type::kMaxKey) {
        fail(ErrorCode::kBadValue, "the hashed field of the bound {} must be a NumberLong",
             describe(given));
      }
    }
    return bound;
  }

  static void require_small(DocumentView bound) {
    if (bound.byte_size() <= kMaxBoundBytes) return;
    fail(ErrorCode::kBadValue, "the bound of a chunk may have at most {} bytes", kMaxBoundBytes);
  }

  Document median_of(const ChunkEntry& chunk) const {
    const shard::FindMedian request{collection_.ns, key_.range_of(chunk.min, chunk.max)};
    Document bound = runner_.cluster().ask(chunk.shard, request).bound;
    if (!bound.empty()) return bound;
    fail(ErrorCode::kCannotSplit, "the chunk [{}, {}) does not hold two different shard keys",
         describe(chunk.min), describe(chunk.max));
  }

  Runner& runner_;
  const Arguments& args_;
  Runner::Turn turn_;
  const CatalogView view_;
  const CollectionEntry collection_;
  const ShardKey key_;
};

int count_given(const Arguments& args, std::initializer_list<std::string_view> names) {
  int given = 0;
  for (const std::string_view name : names) given += args.has(name) ? 1 : 0;
  return given;
}

}  // namespace

const OperationKind kSplit{.name = "split", .commit = commit_split};
// A transfer lives in the memory of the primaries that began it, and the donor may be frozen.
const OperationKind kMove{.name = "moveChunk.from",
                          .prepare = prepare_move,
                          .prepare_repeatable = false,
                          .commit = commit_move,
                          .publish = publish_move};

Document split(Runner& runner, const Arguments& args) {
  if (count_given(args, {"find", "bounds", "middle"}) != 1) {
    fail(ErrorCode::kInvalidOptions, "split needs exactly one of find, bounds and middle");
  }
  Target(runner, args).split();
  return {};
}

// Both moves honour forceJumbo and the secondary throttle as they are: no range is too large to
// move, and the recipient waits for each batch to reach a majority.
Document move_chunk(Runner& runner, const Arguments& args) {
  if (count_given(args, {"find", "bounds"}) != 1) {
    fail(ErrorCode::kInvalidOptions, "moveChunk needs exactly one of find and bounds");
  }
  const Date began = Date::now();
  Target target(runner, args);
  ChunkEntry chunk = target.named_chunk();
  target.move({std::move(chunk.min), std::move(chunk.max)}, args.string("to"),
              args.flag("_waitForDelete"));
  return {{"millis", Value::narrowest(Date::now().millis - began.millis)}};
}

Document move_range(Runner& runner, const Arguments& args) {
  if (count_given(args, {"min", "max"}) == 0) {
    fail(ErrorCode::kInvalidOptions, "moveRange needs min, max or both");
  }
  Target target(runner, args);
  target.move(target.named_range(), args.string("toShard"), args.flag("waitForDelete"));
  return {};
}

}  // namespace ostraca::configsvr
