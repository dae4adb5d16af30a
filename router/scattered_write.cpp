#include "router/scattered_write.h"

#include <algorithm>
#include <map>

#include "proto/all_but.h"
#include "router/key_change.h"
#include "router/key_hold.h"
#include "server/commands/query.h"
#include "server/query/match/searches.h"
#include "server/query/update/update.h"
#include "server/server.h"

namespace ostraca::router {
namespace {

using cluster::KeyRanges;
using Probe = WriteResult::Probe;

// Each lost match is another writer's progress, so this is reached only under hopeless contention.
constexpr int kMaxLostMatches = 1000;

Document with_field(DocumentView document, std::string_view name, Value value) {
  Builder changed;
  return add_all_but(changed, document, name).add(name, value).finish();
}

WriteResult failure(const Error& error) { return {.failures = {{0, error}}}; }

WriteResult with_failure(WriteResult result, const Error& error) {
  result.failures.push_back({0, error});
  return result;
}

struct Round {
  KeyRanges refused;      // As stale.
  bool progress = false;  // Some shard has done its part.
};

Round add_results(WriteResult& total, const RoutingTable& table, std::span<const Target> targets,
                  std::span<const WriteResult> results) {
  Round round;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (stale_from(results[i])) {
      round.refused.add(table.owned_by(targets[i]));
      continue;
    }
    round.progress = true;
    total.count += results[i].count;
    total.modified += results[i].modified;
    if (total.failures.empty()) total.failures = results[i].failures;
  }
  return round;
}

bool did_nothing(const WriteResult& result) { return result.count == 0 && result.failures.empty(); }

bool any_stale(std::span<const WriteResult> results) {
  return std::ranges::any_of(
      results, [](const WriteResult& result) { return stale_from(result).has_value(); });
}

// The probe that settles the statement without a write: a recorded outcome, or else a failure.
WriteResult* find_verdict(std::span<WriteResult> probes) {
  WriteResult* verdict = nullptr;
  for (WriteResult& probe : probes) {
    if (probe.probe == Probe::kDone) return &probe;
    if (verdict == nullptr && !probe.failures.empty()) verdict = &probe;
  }
  return verdict;
}

std::optional<std::size_t> find_first_match(std::span<const WriteResult> probes) {
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (probes[i].probe != Probe::kMatch) continue;
    if (!first || probes[i].probe_sort_key < probes[*first].probe_sort_key) first = i;
  }
  return first;
}

// A KeyHold, and the placement that it was taken under. It does not hold back a change of indexes,
// which gives that placement a new version. A write that is refused for that keeps the hold, since
// between two holds a document could change shards.
class PlacementHold : public KeyHold {
 public:
  PlacementHold(const Namespace& ns, const RoutingTable& table, std::span<const Target> targets)
      : KeyHold(ns), uuid_(table.uuid()), key_(table.key()->pattern()) {
    for (const Target& target : targets) owned_[target.shard] = table.owned_by(target);
  }

  bool covers(const RoutingTable& table, std::span<const Target> targets) const {
    if (table.uuid() != uuid_ || !equal(table.key()->pattern(), key_)) return false;
    return std::ranges::all_of(targets, [&](const Target& target) {
      const auto held = owned_.find(target.shard);
      return held != owned_.end() && held->second == table.owned_by(target);
    });
  }

  bool has_served = false;  // Some shard has done its part under it.

 private:
  std::optional<Uuid> uuid_;
  Document key_;
  std::map<const cluster::ReplicaSetClient*, KeyRanges> owned_;
};

}  // namespace

ScatteredWrite::ScatteredWrite(WriteChannel& channel, Routing& routing, std::size_t index)
    : channel_(channel),
      routing_(routing),
      index_(index),
      statement_(channel.request().statements[index]) {
  prepare_environment(environment_, channel.now(), channel.request().variables,
                      statement_.collation, table().collator());
  filter_ = query::parse_scan_filter(statement_.filter, environment_);
}

std::vector<Target> ScatteredWrite::candidates() const {
  const cluster::ShardKey* key = table().key();
  // An upserted document, and so the record of an earlier attempt, may be on any shard.
  if (statement_.upsert && key != nullptr && !key->exact_key(filter_, environment_.collator)) {
    return table().owners_of(KeyRanges::all());
  }
  return table().owners_of(filter_, environment_.collator);
}

std::optional<Target> ScatteredWrite::sole_target() const {
  const std::vector<Target> targets = candidates();
  return targets.size() == 1 ? std::optional(targets.front()) : std::nullopt;
}

std::vector<WriteResult> ScatteredWrite::send(std::span<const Target> targets, DocumentView entry,
                                              const Route& route) {
  std::vector<WritePart> parts;
  parts.reserve(targets.size());
  for (const Target& target : targets) {
    parts.emplace_back(WritePart{target}).add(static_cast<StatementId>(index_), entry);
  }
  return channel_.send(parts, route);
}

WriteResult ScatteredWrite::run() {
  // A shard that finds no match must not insert: the document may belong on another.
  const DocumentView original = channel_.entry(index_);
  const Document no_upsert = statement_.upsert ? with_field(original, "upsert", false) : Document();
  const DocumentView entry = statement_.upsert ? no_upsert.view() : original;
  for (;; routing_.refresh()) {
    WriteResult result = statement_.multi ? write_every_match(entry) : write_one_match(entry);
    if (statement_.upsert && did_nothing(result)) result = upsert();
    if (!stale_from(result)) return result;
  }
}

// By a change of their shard keys. A transaction's snapshot does not see that.
bool ScatteredWrite::documents_can_move() const {
  const auto is_id = [](const query::FieldPath& path) { return path.front() == "_id"; };
  const cluster::ShardKey* key = table().key();
  return !channel_.context().transaction && key != nullptr &&
         !std::ranges::all_of(key->paths(), is_id);
}

// A shard does all of its ranges or, with StaleConfig, none. So what is left to do is exactly what
// the refusing shards owned, wherever that has gone.
WriteResult ScatteredWrite::write_every_match(DocumentView entry) {
  WriteResult total;
  std::optional<KeyRanges> left;  // Empty until some shard has done its part.
  std::optional<PlacementHold> hold;
  const auto release_hold = [&] {
    const bool is_lost = hold && !hold->release() && hold->has_served && documents_can_move();
    hold.reset();
    if (!is_lost || !total.failures.empty()) return;
    total.failures.push_back(
        {0, Error(ErrorCode::kQueryPlanKilled,
                  "A shard was lost for a time during the write, so a document that moved may "
                  "have been changed twice or not at all")});
  };
  for (std::optional<Uuid> uuid;; routing_.refresh()) {
    if (left && table().uuid() != uuid) {
      return with_failure(std::move(total),
                          Error(ErrorCode::kQueryPlanKilled,
                                "The collection was dropped or resharded during the write"));
    }
    uuid = table().uuid();
    const std::vector<Target> targets = left ? table().owners_of(*left) : candidates();
    if (hold && !hold->covers(table(), targets)) release_hold();
    if (!total.failures.empty()) return total;
    // Even if no document can change its key: what is left could not be named in a new shard key.
    if (!hold && targets.size() > 1 && !channel_.context().transaction) {
      hold.emplace(channel_.request().collection, table(), targets);
      if (std::optional<Error> error = hold->take(targets)) {
        if (error->code() != ErrorCode::kStaleConfig) return with_failure(std::move(total), *error);
        release_hold();
        continue;
      }
    }
    const std::string encoded = left ? left->encode() : std::string();
    Route route;
    if (left) route.ranges = encoded;
    const auto [refused, progress] =
        add_results(total, table(), targets, send(targets, entry, route));
    if (hold && progress) hold->has_served = true;
    if (progress && !refused.empty()) {
      if (!left) left = table().key()->ranges_for(filter_);
      left->intersect(refused);
    }
    if (refused.empty() || !total.failures.empty() || (left && left->empty())) {
      release_hold();
      return total;
    }
  }
}

// Two attempts at a retryable write can run at once, through two routers. The later one's probes
// either find the other's outcome, or raise the fence that keeps it from writing.
WriteResult ScatteredWrite::write_one_match(DocumentView entry) {
  Context& context = channel_.context();
  for (int lost = 0; lost < kMaxLostMatches;) {
    const std::vector<Target> targets = candidates();
    if (context.txn_number) {
      fence_ = {context.server.clock().tick(), static_cast<std::int64_t>(random_bits())};
    }
    std::vector<WriteResult> probes = send(targets, entry, {.probe = true, .fence = fence_});
    if (any_stale(probes)) {
      routing_.refresh();
      continue;
    }
    if (WriteResult* verdict = find_verdict(probes)) return std::move(*verdict);
    const std::optional<std::size_t> match = find_first_match(probes);
    if (match) {
      WriteResult result = write_on(targets[*match], entry);
      if (!did_nothing(result)) return result;
    } else if (!probes_may_have_missed_a_match()) {
      return {};
    }
    ++lost;
  }
  return failure(
      Error(ErrorCode::kWriteConflict, "Other writes kept changing the matching document"));
}

// The probes run at different moments, so a document whose shard key changes can slip between
// them. It cannot hide from a read.
bool ScatteredWrite::probes_may_have_missed_a_match() const {
  if (!documents_can_move()) return false;
  Context& context = channel_.context();
  const WriteRequest& request = channel_.request();
  const Document reply = context.server.run(Document{{"find", request.collection.collection()},
                                                     {"filter", statement_.filter},
                                                     {"projection", Document{{"_id", 1}}},
                                                     {"limit", 1},
                                                     {"singleBatch", true},
                                                     {"hint", statement_.hint},
                                                     {"let", request.variables},
                                                     {"collation", statement_.collation},
                                                     {"$db", request.collection.database()}});
  require_ok(reply);
  return !reply["cursor"].as_document()["firstBatch"].as_document().empty();
}

WriteResult ScatteredWrite::write_on(const Target& target, DocumentView entry) {
  const Route route{.fence = fence_};
  WritePart part{target};
  part.add(static_cast<StatementId>(index_), entry);
  WriteResult result = std::move(channel_.send({&part, 1}, route).front());
  if (!stopped_at(result, kWouldChangeOwningShard)) return result;
  return change_owning_shard(channel_, std::move(part), route);
}

WriteResult ScatteredWrite::upsert() {
  std::pair<Target, Document> plan;
  try {
    plan = plan_upsert();
  } catch (const Error& error) {
    return failure(error);
  }
  return write_on(plan.first, plan.second);
}

std::pair<Target, Document> ScatteredWrite::plan_upsert() const {
  Document entry(channel_.entry(index_));
  const cluster::ShardKey* key = table().key();
  if (key == nullptr) return {table().any_owner(), std::move(entry)};

  const query::UpdateOptions options{.array_filters = statement_.array_filters,
                                     .constants = statement_.constants,
                                     .upserts_supplied = statement_.upserts_supplied};
  Document document = query::Update(statement_.update, options, environment_)
                          .upsert(filter_, {.time = channel_.now()});
  const bool keyed_by_id = std::ranges::any_of(
      key->paths(), [](const query::FieldPath& path) { return path.front() == "_id"; });
  if (keyed_by_id && !document.has("_id")) {
    // An _id of the shard's choosing could belong elsewhere, so the filter dictates one.
    document = with_generated_id(document);
    const Document filter{{"_id", document["_id"]}, {"$and", Array{statement_.filter}}};
    entry = with_field(entry, channel_.request().batch_name.empty() ? "query" : "q", filter);
  }
  return {table().owner_of(key->key_of(document)), std::move(entry)};
}

}  // namespace ostraca::router
