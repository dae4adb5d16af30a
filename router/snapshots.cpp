#include "router/snapshots.h"

#include <algorithm>

#include "server/cluster/remote_cursor.h"
#include "server/commands/cursor_reply.h"

namespace ostraca::router {
namespace {

Document addressed_to(std::string_view database, DocumentView command) {
  return Builder().add_all(command).add("$db", database).finish();
}

}  // namespace

ClusterTime RouterSnapshots::hold(Context& context, const HoldHistory& request) {
  const Document command = addressed_to("admin", request.encode());
  ClusterTime time;
  for (const RemoteReply& reply : Errand::read(command, {}).ask_all(every_replica_set(cache_))) {
    time = std::max(time, Fields(relay(context, reply), HoldHistory::kName).time("time"));
  }
  return time;
}

Document RouterSnapshots::list(Context& context, SnapshotOf snapshot) {
  return relay_cursor(context, snapshot.shard, {"admin", query::kNoCollection},
                      SnapshotOf{snapshot.time}.list_command());
}

Document RouterSnapshots::read(Context& context, SnapshotOf snapshot, const Namespace& name) {
  return relay_cursor(context, snapshot.shard, name,
                      SnapshotOf{snapshot.time}.read_command(name.collection()));
}

Document RouterSnapshots::relay_cursor(Context& context, std::string_view shard, Namespace name,
                                       DocumentView command) {
  Target target = require_replica_set(cache_, shard);
  // The version is not compared, but without one a shard would show its orphans.
  target.version = ClusterTime();
  const Document addressed = addressed_to(name.database(), command);
  Errand errand = Errand::read(addressed, {});
  errand.route.historic = true;
  RemoteReply reply = errand.ask(target);
  reply.require_ok();
  auto query = std::make_unique<Query>();
  query->command = Document(command);  // Each getMore checks its privileges again.
  query->environment.ns = std::move(name);
  query->source = cluster::make_remote_cursor(*target.shard, std::move(reply));
  return reply_with_cursor(context, std::move(query), {});
}

}  // namespace ostraca::router
