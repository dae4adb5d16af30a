#pragma once

#include <span>
#include <vector>

#include "server/cluster/routing_cache.h"
#include "server/commands/command.h"
#include "server/commands/context.h"
#include "server/query/source.h"

namespace ostraca::router {

using cluster::IfNoDatabase;
using cluster::RemoteReply;
using cluster::Retry;
using cluster::Routing;
using cluster::RoutingCache;
using cluster::RoutingTable;
using cluster::Target;

class Transaction;

// A command for one or more shards. Its bytes are passed on as they are, and must outlive it.
struct Errand {
  // For a member that suits a $readPreference.
  static Errand read(DocumentView command, DocumentView read_preference);
  // For the primary, and in the command's transaction if it has one.
  static Errand write(const Context& context, DocumentView command, Retry retry);

  // Sends it, with the target's version in the route. In a transaction, the reply must go to
  // Transaction::note(); the two calls below see to that.
  cluster::RemoteCommand start(const Target& target, std::size_t of_shards = 1) const;
  RemoteReply ask(const Target& target) const;
  // Asks all at once. The replies are in the targets' order.
  std::vector<RemoteReply> ask_all(std::span<const Target> targets) const;
  // Asks the table's any_owner() until the table is not stale, and leaves the routing at that
  // table. Empty if there is no such database.
  std::optional<RemoteReply> ask_any_owner(Routing& routing) const;

  DocumentView command;
  std::span<const wire::Sequence> sequences;
  Route route;
  Retry retry = Retry::kAlways;
  DocumentView read_preference;
  // The client asked for no reply, but the router needs one to learn that it was stale.
  bool force_reply = false;
  bool dispensable = false;            // As in a RemoteRequest.
  Transaction* transaction = nullptr;  // Overrides the retry and the read preference.
};

// The shards as of now, and the config servers.
std::vector<Target> every_replica_set(RoutingCache& cache);
// One of those, by a shard's name or "config". Throws Error(ShardNotFound).
Target require_replica_set(RoutingCache& cache, std::string_view name);

inline bool is_stale(const RemoteReply& reply) {
  return reply.failed_with(ErrorCode::kStaleConfig);
}
bool any_stale(std::span<const RemoteReply> replies);

// Takes a reply's operationTime and writeConcernError into the client's.
void take_note(Context& context, const RemoteReply& reply);
// Throws the reply's error, and leaves its errorLabels for the client's reply.
[[noreturn]] void throw_error(Context& context, const RemoteReply& reply);
// Takes note of a reply, and gives its own fields, or throws its error.
Document relay(Context& context, const RemoteReply& reply);
std::vector<Document> relay_all(Context& context, std::span<const RemoteReply> replies);
// Has the config primary run a command for the client, and relays its reply.
Document relay_to_config(cluster::ReplicaSetClient& config, Context& context, DocumentView command,
                         Retry retry = Retry::kAlways);
// Has every shard of the collection run the client's read, and relays their replies in the order of
// the routing's targets. Empty if there is no such database.
std::vector<Document> relay_to_holders(Routing& routing, Context& context, const Arguments& args);
// Relayed replies under their sets' addresses: the field "raw" of mongos.
Document by_address(std::span<const Target> targets, std::span<const Document> answers);

// The cursors of all the replies, or none if any shard answered StaleConfig. Throws any other
// error. In both of those cases, the cursors that did open are killed. Raises a view.
// With `cut_short`, the cursors are dispensable ones.
std::vector<std::unique_ptr<query::Source>> open_cursors(std::span<const Target> targets,
                                                         std::vector<RemoteReply> replies,
                                                         bool* cut_short = nullptr);

// All the rows of a reply's cursor. Throws its error.
std::vector<Document> drain(const Target& target, RemoteReply reply);
// All the rows of a find or an aggregate, which has no $db, on the config database.
std::vector<Document> read_config(RoutingCache& cache, DocumentView command);

}  // namespace ostraca::router
