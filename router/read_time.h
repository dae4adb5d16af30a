#pragma once

#include <deque>

#include "router/errand.h"

// How a read outside a transaction comes to see one state of the whole cluster.
namespace ostraca::router {

// A time above every write that the targets have acknowledged; for secondaries, applied.
ClusterTime time_covering(std::span<const Target> targets, DocumentView read_preference);

// `replies` are from an errand with Route::report_time. Asks again, at a later time, the shards
// that lack a commit that another has shown. Does nothing if any reply is an error.
void reconcile(Errand errand, std::span<const Target> targets, std::vector<RemoteReply>& replies);

// `replies` are from an errand with Route::historic. Gives Error(SnapshotUnavailable) if the time
// fell inside a handover, when a range had two owners or none.
std::optional<Error> check_partition(std::span<const RemoteReply> replies);

// Where to send an errand with Route::historic: any shard may have had a part of a collection.
std::vector<Target> historic_targets(RoutingCache& cache);

// For a read or a transaction's write at `time`; `table` may be null. If the database is gone, or
// younger than that, its present shard knows nothing of an earlier one of the same name. Throws
// Error(SnapshotUnavailable) if that had the collection.
void require_same_database(RoutingCache& cache, const RoutingTable* table, const Namespace& ns,
                           ClusterTime time);

// A shard whose placement changed after the time cannot serve it. If the time was the router's own
// choice, it starts over as it does for a stale table.
void take_lost_snapshot_as_stale(RemoteReply& reply);

// The collections that a pipeline goes on reading for as long as its cursor lives, all at one time.
// An unread cursor on each of their shards keeps the history of that time, and shows that no
// handover was under way then.
class Anchors {
 public:
  Anchors(RoutingCache& cache, std::vector<Namespace> names);

  void add_shards_to(std::vector<Target>& targets) const;
  // These two make one round, in which the caller can ask for more. After false, the tables have
  // been refreshed or a view has led to more names, and a new time is needed.
  void cast(ClusterTime time, DocumentView read_preference);
  bool hold();

 private:
  struct Collection {
    Routing routing;
    Document command;
    std::vector<cluster::RemoteCommand> sent;
  };

  void add(const Namespace& ns);

  RoutingCache& cache_;
  std::deque<Namespace> names_;
  std::deque<Collection> collections_;
  std::vector<std::unique_ptr<query::Source>> cursors_;
};

}  // namespace ostraca::router
