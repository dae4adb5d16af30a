#include "router/read_time.h"

#include <algorithm>

#include "server/cluster/remote_cursor.h"
#include "server/cluster/transaction_messages.h"
#include "server/commands/view_reading.h"

namespace ostraca::router {
namespace {

using cluster::KeyRanges;
using cluster::ReadState;

bool has_error(const RemoteReply& reply) { return reply.error.has_value(); }

bool found_view(const RemoteReply& reply) { return reply.body.has(ResolvedView::kField); }

}  // namespace

ClusterTime time_covering(std::span<const Target> targets, DocumentView read_preference) {
  const bool of_primaries = read_preference.empty() || read_preference["mode"].identical("primary");
  const Document command =
      of_primaries ? cluster::ReadClock::encode() : Document{{"ping", 1}, {"$db", "admin"}};
  std::vector<Target> shards;
  for (const Target& target : targets) {
    if (std::ranges::count(shards, target.shard, &Target::shard) == 0) {
      shards.push_back({target.shard});
    }
  }
  ClusterTime time;
  for (const RemoteReply& reply : Errand::read(command, read_preference).ask_all(shards)) {
    reply.require_ok();
    time = std::max(time, of_primaries ? cluster::ReadClock::Reply::decode(reply.body).time
                                       : reply.operation_time);
  }
  return time;
}

// The shards that are at or above the newest shared commit have every one up to it and none after.
// So have the others, once they read at exactly that time.
void reconcile(Errand errand, std::span<const Target> targets, std::vector<RemoteReply>& replies) {
  if (std::ranges::any_of(replies, has_error)) return;
  std::vector<ClusterTime> times;
  ClusterTime newest;
  for (const RemoteReply& reply : replies) {
    const ReadState state = ReadState::of_reply(reply.body);
    times.push_back(state.time);
    newest = std::max(newest, state.shared_commit);
  }
  errand.route.report_time = false;
  errand.route.read_at = newest;
  std::vector<std::pair<std::size_t, cluster::RemoteCommand>> repeated;
  for (std::size_t i = 0; i < replies.size(); ++i) {
    if (times[i] >= newest) continue;
    repeated.emplace_back(i, errand.start(targets[i], targets.size()));
    const auto discarded = cluster::make_remote_cursor(*targets[i].shard, std::move(replies[i]));
  }
  for (auto& [i, command] : repeated) {
    replies[i] = command.wait();
    take_lost_snapshot_as_stale(replies[i]);
  }
}

std::optional<Error> check_partition(std::span<const RemoteReply> replies) {
  if (std::ranges::any_of(replies, has_error) || std::ranges::any_of(replies, found_view)) {
    return std::nullopt;
  }
  KeyRanges owned;
  bool overlap = false;
  for (const RemoteReply& reply : replies) {
    const KeyRanges own = cluster::OwnedRanges::of_reply(reply.body).ranges;
    KeyRanges common = own;
    common.intersect(owned);
    overlap = overlap || !common.empty();
    owned.add(own);
  }
  // Nobody owned anything before the collection was made.
  if (!overlap && (owned.is_all() || owned.empty())) return std::nullopt;
  return Error(ErrorCode::kSnapshotUnavailable,
               "A range was changing shards at the time to read at");
}

std::vector<Target> historic_targets(RoutingCache& cache) {
  std::vector<Target> targets = cache.fetch_shards();
  // The version is not compared, but without one a shard would show its orphans.
  for (Target& target : targets) target.version = ClusterTime();
  return targets;
}

void require_same_database(RoutingCache& cache, const RoutingTable* table, const Namespace& ns,
                           ClusterTime time) {
  if (table != nullptr && (table->uuid() || table->any_owner().version <= time)) return;
  const Document command{
      {"find", ns.collection()}, {"limit", 1}, {"singleBatch", true}, {"$db", ns.database()}};
  Errand errand = Errand::read(command, {});
  errand.route = {.read_at = time, .historic = true};
  const std::vector<Target> targets = historic_targets(cache);
  for (const RemoteReply& reply : errand.ask_all(targets)) {
    // A shard does not read a collection that it has dropped since.
    if (!reply.failed_with(ErrorCode::kQueryPlanKilled)) {
      reply.require_ok();
      ResolvedView::raise_if_in(reply.body);
      if (cluster::OwnedRanges::of_reply(reply.body).ranges.empty()) continue;
    }
    fail(ErrorCode::kSnapshotUnavailable, "{} has been dropped or moved since the time to read at",
         ns.full());
  }
}

void take_lost_snapshot_as_stale(RemoteReply& reply) {
  if (reply.failed_with(ErrorCode::kSnapshotUnavailable)) {
    reply.error = Error(ErrorCode::kStaleConfig, reply.error->what());
  }
}

Anchors::Anchors(RoutingCache& cache, std::vector<Namespace> names) : cache_(cache) {
  for (const Namespace& ns : names) add(ns);
}

void Anchors::add(const Namespace& ns) {
  if (std::ranges::count(names_, ns) != 0) return;
  const Document command{{"find", ns.collection()},
                         {"batchSize", 0},
                         {"noCursorTimeout", true},
                         {"$db", ns.database()}};
  collections_.push_back(
      {Routing(cache_, names_.emplace_back(ns), IfNoDatabase::kReturnNull), command});
}

void Anchors::add_shards_to(std::vector<Target>& targets) const {
  for (const Collection& collection : collections_) {
    if (collection.routing.table() == nullptr) continue;
    std::ranges::copy(collection.routing.table()->targets(), std::back_inserter(targets));
  }
}

void Anchors::cast(ClusterTime time, DocumentView read_preference) {
  cursors_.clear();
  for (Collection& collection : collections_) {
    if (collection.routing.table() == nullptr) continue;
    Errand errand = Errand::read(collection.command, read_preference);
    errand.route.read_at = time;
    for (const Target& target : collection.routing.table()->targets()) {
      collection.sent.push_back(errand.start(target));
    }
  }
}

bool Anchors::hold() {
  bool held = true;
  std::vector<Namespace> behind_views;
  for (Collection& collection : collections_) {
    if (collection.sent.empty()) continue;
    std::vector<RemoteReply> replies;
    for (cluster::RemoteCommand& command : std::exchange(collection.sent, {})) {
      take_lost_snapshot_as_stale(replies.emplace_back(command.wait()));
    }
    std::vector<std::unique_ptr<query::Source>> cursors;
    if (const std::optional<ResolvedView> view = find_view([&] {
          cursors = open_cursors(collection.routing.table()->targets(), std::move(replies));
        })) {
      std::ranges::copy(view->reads, std::back_inserter(behind_views));
      continue;
    }
    std::ranges::move(cursors, std::back_inserter(cursors_));
    if (!cursors.empty()) continue;
    collection.routing.refresh();
    held = false;
  }
  const std::size_t known = names_.size();
  for (const Namespace& ns : behind_views) add(ns);
  return held && names_.size() == known;
}

}  // namespace ostraca::router
