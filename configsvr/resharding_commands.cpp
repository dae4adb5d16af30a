#include "configsvr/resharding_commands.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "configsvr/copying.h"
#include "configsvr/first_chunks.h"
#include "configsvr/resharding.h"
#include "configsvr/shard_collection.h"
#include "configsvr/zones.h"
#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;
using Rule = LayoutRequest::Rule;

constexpr ErrorCode kTooFewKeys{4952606};

constexpr std::int64_t kSamplesPerChunk = 20;
constexpr std::int64_t kLeastSamples = 2000;
// The details are stored twice in one step, with the chunks and their index entries.
constexpr std::size_t kMaxDetailsBytes = std::size_t{4} << 20;
constexpr std::chrono::milliseconds kAbortPoll{10};

constexpr const OperationKind* kKinds[] = {&kReshardCollection, &kUnshardCollection,
                                           &kMoveCollection};

Namespace user_collection(const Arguments& args) {
  Namespace ns = args.full_namespace();
  if (is_internal_database(ns.database()) || ns.collection().starts_with("system.")) {
    fail(ErrorCode::kIllegalOperation, "{} cannot be run on the system collection {}", args.name(),
         ns.full());
  }
  return ns;
}

CollectionEntry require_tracked(const CatalogView& view, const Namespace& ns) {
  std::optional<CollectionEntry> collection = view.collection(ns);
  if (!collection)
    fail(ErrorCode::kNamespaceNotFound, "{} is not in the cluster's catalog", ns.full());
  return std::move(*collection);
}

ShardNames owners_of(const CatalogView& view, const CollectionEntry& collection) {
  ShardNames owners;
  view.scan(Table::kChunks, Document{{"uuid", collection.uuid}}, {}, [&owners](DocumentView chunk) {
    add_missing(owners, {ChunkEntry::decode(chunk).shard});
    return true;
  });
  return owners;
}

// A command's collection, locked, and the plan for it.
struct Target {
  Target(Runner& runner, const Arguments& args)
      : runner(runner),
        ns(user_collection(args)),
        turn(runner.wait_turn(ns.full())),
        view(runner.cluster().catalog()),
        resharding{.command = own_fields(args.all()), .shards = shards_with(view, ns)} {
    const std::optional<CollectionEntry> collection = view.collection(ns);
    resharding.donors = collection ? owners_of(view, *collection) : resharding.shards;
  }

  std::vector<Document> sample(const ShardKey& key, std::int64_t chunks) const {
    Cluster& cluster = runner.cluster();
    const ShardNames& donors = resharding.donors;
    std::int64_t documents = 0;
    for (const std::string& donor : donors) documents += inspect(cluster, ns, donor).documents;
    const shard::SampleKeys request{ns, Document(key.pattern()),
                                    documents / std::max(kLeastSamples, chunks * kSamplesPerChunk)};
    std::vector<Document> samples;
    net::run_concurrently(donors.size(), [&](std::size_t i) {
      std::vector<Document> bounds = cluster.ask(donors[i], request).bounds;
      std::ranges::move(bounds, std::back_inserter(samples));
    });
    return samples;
  }

  // Whatever can be refused without copying is refused here.
  void check_definition() const {
    definition_after(resharding,
                     *inspect(runner.cluster(), ns, resharding.shards.front()).entry.collection);
  }

  void run(const OperationKind& kind) {
    for (const LaidChunk& chunk : resharding.chunks) {
      if (std::ranges::count(resharding.shards, chunk.shard) != 0) continue;
      refuse_stray_collection(runner.cluster(), ns, chunk.shard, std::nullopt);
      resharding.shards.push_back(chunk.shard);
    }
    Document details = resharding.encode();
    if (details.byte_size() > kMaxDetailsBytes) {
      fail(ErrorCode::kInvalidOptions, "the first chunks and the zones may take at most {} bytes",
           kMaxDetailsBytes);
    }
    runner.run(std::move(turn), kind, std::move(details));
  }

  void gather_on(const std::string& shard, const OperationKind& kind) {
    const ShardKey key(Document{{"_id", 1}});
    resharding.chunks = {{key.global_min(), key.global_max(), shard}};
    run(kind);
  }

  Runner& runner;
  const Namespace ns;
  Runner::Turn turn;
  const CatalogView view;
  Resharding resharding;
};

ShardNames staying_shards(const CatalogView& view) {
  ShardNames names;
  for (const ShardEntry& shard : view.open_shards()) names.push_back(shard.name);
  return names;
}

std::string emptiest_shard(Cluster& cluster) {
  const ShardNames shards = staying_shards(cluster.catalog());
  const Document command{{"listDatabases", 1}, {"$db", "admin"}};
  std::vector<std::int64_t> bytes(shards.size());
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    bytes[i] = Fields(cluster.shard(shards[i]).run(command), "listDatabases").integer("totalSize");
  });
  if (shards.empty()) fail(ErrorCode::kShardNotFound, "every shard is being removed");
  return shards[std::ranges::min_element(bytes) - bytes.begin()];
}

// A bound may leave out the key's last fields, which count as MinKey.
Rule parse_rule(const ShardKey& key, const Fields& fields, ShardNames shards) {
  Rule rule{extend_bound(key, fields.document("min")), extend_bound(key, fields.document("max")),
            std::move(shards)};
  require_valid_bound(key, rule.min);
  require_valid_bound(key, rule.max);
  if (key.range_of(rule.min, rule.max).empty()) {
    fail(ErrorCode::kBadValue, "[{}, {}) is empty", describe(rule.min), describe(rule.max));
  }
  return rule;
}

// Returns whether they cover every key.
bool sort_rules(const ShardKey& key, std::vector<Rule>& rules, ErrorCode overlap) {
  std::ranges::sort(rules, {}, [&key](const Rule& rule) { return key.key_of_bound(rule.min); });
  cluster::KeyRanges covered;
  for (const Rule& rule : rules) {
    cluster::KeyRange range = key.range_of(rule.min, rule.max);
    if (covered.contains(range.min))
      fail(overlap, "the range from {} overlaps another", describe(rule.min));
    covered.add(std::move(range));
  }
  return covered.is_all();
}

void add_zones(const ShardKey& key, const Arguments& args, Target& target, LayoutRequest& layout) {
  if (!args.has("zones") &&
      !target.view.find(Table::kTags, Document{{"ns", target.ns.full()}}).empty()) {
    fail(ErrorCode::kBadValue,
         "{} has zones, so the new ones must be given, even if there are none", target.ns.full());
  }
  const std::vector<ShardEntry> shards = target.view.shards();
  std::vector<Rule>& rules = layout.rules.emplace_back();
  for (const DocumentView listed : args.documents("zones")) {
    const Fields fields(listed, "zones");
    const std::string_view zone = fields.allow_only({"zone", "min", "max"}).string("zone");
    ShardNames members = members_of_zone(shards, zone);
    if (members.empty()) fail(ErrorCode::kZoneNotFound, "no shard is in the zone {}", zone);
    const Rule& rule = rules.emplace_back(parse_rule(key, fields, std::move(members)));
    target.resharding.zones.push_back({{"min", rule.min}, {"max", rule.max}, {"tag", zone}});
  }
  sort_rules(key, rules, ErrorCode::kBadValue);
}

// Either each entry has a range, or they only name the shards to use.
void add_distribution(const ShardKey& key, const Arguments& args, const CatalogView& view,
                      LayoutRequest& layout) {
  const std::vector<DocumentView> entries = args.documents("shardDistribution");
  if (entries.empty()) return;
  const bool has_ranges = entries.front().has("min");
  std::vector<Rule>& rules = layout.rules.emplace_back();
  layout.shards.clear();
  for (const DocumentView listed : entries) {
    const Fields fields(listed, "shardDistribution");
    const ShardNames shard{
        view.require_open_shard(fields.allow_only({"shard", "min", "max"}).string("shard")).name};
    if (fields.has("min") != has_ranges || fields.has("max") != has_ranges) {
      fail(ErrorCode::kInvalidOptions,
           "give min and max for every entry of shardDistribution, or for none");
    }
    add_missing(layout.shards, shard);
    if (has_ranges) rules.push_back(parse_rule(key, fields, shard));
  }
  if (has_ranges && !sort_rules(key, rules, ErrorCode::kInvalidOptions)) {
    fail(ErrorCode::kInvalidOptions, "the ranges of shardDistribution must cover every key");
  }
}

std::optional<std::int64_t> wanted_chunks(const Arguments& args) {
  const std::optional<std::int64_t> chunks = args.optional_integer("numInitialChunks");
  if (chunks && (*chunks < 1 || *chunks > kMaxInitialChunks)) {
    fail(ErrorCode::kInvalidOptions, "numInitialChunks must be from 1 to {}", kMaxInitialChunks);
  }
  return chunks;
}

// The one under way on the command's collection, which has yet to commit.
Operation running_operation(Cluster& cluster, const Arguments& args,
                            std::span<const OperationKind* const> kinds) {
  const Namespace ns = args.full_namespace();
  const CatalogView view = cluster.catalog();
  const Document record = view.get(Table::kOperations, ns.full()).value_or(Document());
  const auto is_it = [&record](const OperationKind* kind) {
    return record["kind"].identical(kind->name);
  };
  if (std::ranges::any_of(kinds, is_it)) return Operation::decode(record, kinds);
  require_tracked(view, ns);
  fail(ErrorCode::kNoSuchReshardCollection, "{} finds no such operation on {}", args.name(),
       ns.full());
}

// It returns once the operation has cleaned up.
Document abort_operation(Cluster& cluster, const Arguments& args,
                         std::span<const OperationKind* const> kinds) {
  const Operation operation = running_operation(cluster, args, kinds);
  give_order(cluster, operation, Order::kAbort);
  for (;; net::sleep_for(kAbortPoll)) {
    cluster.engine.confirm_primary();
    const CatalogView view = cluster.catalog();
    const std::optional<CollectionEntry> collection = view.collection(operation.ns());
    if (collection && collection->uuid == Resharding::decode(operation.details).uuid) {
      fail(ErrorCode::kReshardCollectionCommitted, "{} of {} has committed", operation.kind->name,
           operation.name);
    }
    const std::optional<Document> record = view.get(Table::kOperations, operation.name);
    if (!record || !(*record)["fence"].identical(operation.fence)) return {};
  }
}

}  // namespace

Document reshard_collection(Runner& runner, const Arguments& args) {
  const ShardKey key(args.document("key"));
  const std::optional<std::int64_t> chunks = wanted_chunks(args);
  check_key_options(args, key);
  Target target(runner, args);
  require_tracked(target.view, target.ns);
  const CollectionEntry collection = target.view.require_sharded(target.ns);
  const bool unique = args.flag("unique");
  if (ShardKey(collection.key) == key && (collection.unique || !unique) &&
      !args.flag("forceRedistribution"))
    return {};

  target.resharding.key = Document(key.pattern());
  target.resharding.unique = unique;
  target.check_definition();
  LayoutRequest layout{.shards = staying_shards(target.view)};
  add_distribution(key, args, target.view, layout);
  add_zones(key, args, target, layout);
  layout.chunks = chunks.value_or(std::ssize(layout.shards));
  if (key.hashed_field() != 0 && layout.chunks > 1)
    layout.samples = target.sample(key, layout.chunks);
  target.resharding.chunks = lay_out_chunks(key, std::move(layout));
  if (const std::int64_t made = std::ssize(target.resharding.chunks); made < chunks.value_or(1)) {
    fail(kTooFewKeys, "the new key has only enough different values for {} chunks", made);
  }
  target.run(kReshardCollection);
  return {};
}

Document unshard_collection(Runner& runner, const Arguments& args) {
  Target target(runner, args);
  const bool unsharded = require_tracked(target.view, target.ns).unsplittable;
  if (unsharded && !args.has("toShard")) return {};
  const std::string to = args.has("toShard")
                             ? target.view.require_open_shard(args.string("toShard")).name
                             : emptiest_shard(runner.cluster());
  if (!unsharded) {
    target.gather_on(to, kUnshardCollection);
  } else if (to != target.resharding.donors.front()) {
    fail(ErrorCode::kNamespaceNotSharded, "{} is not sharded; moveCollection can move it",
         target.ns.full());
  }
  return {};
}

Document move_collection(Runner& runner, const Arguments& args) {
  Target target(runner, args);
  const std::string to = target.view.require_open_shard(args.string("toShard")).name;
  if (const auto collection = target.view.collection(target.ns);
      collection && !collection->unsplittable) {
    fail(ErrorCode::kNamespaceNotFound, "{} is sharded; unshardCollection can move it",
         target.ns.full());
  }
  target.check_definition();
  if (to != target.resharding.donors.front()) target.gather_on(to, kMoveCollection);
  return {};
}

Document abort_reshard_collection(Runner& runner, const Arguments& args) {
  return abort_operation(runner.cluster(), args, kKinds);
}

Document abort_unshard_collection(Runner& runner, const Arguments& args) {
  return abort_operation(runner.cluster(), args, std::array{&kUnshardCollection});
}

Document abort_move_collection(Runner& runner, const Arguments& args) {
  return abort_operation(runner.cluster(), args, std::array{&kMoveCollection});
}

Document commit_reshard_collection(Runner& runner, const Arguments& args) {
  give_order(runner.cluster(), running_operation(runner.cluster(), args, kKinds), Order::kHurry);
  return {};
}

}  // namespace ostraca::configsvr
