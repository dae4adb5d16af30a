#include "router/sessions.h"

#include "router/errand.h"
#include "server/log.h"
#include "server/net/task_tag.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::seconds kRefreshPatience{2};

Document name_sessions(std::string_view command, std::span<const Uuid> ids) {
  Builder request;
  request.open_array(command);
  for (const Uuid& id : ids) request.push(Document{{"id", id}});
  return request.close().add("$db", "admin").finish();
}

Document kill_command(const SessionSet& sessions) {
  if (sessions.ids()) return name_sessions("killSessions", *sessions.ids());
  Builder patterns;
  for (const std::string& uid : sessions.users()) patterns.push(Document{{"uid", Binary{uid}}});
  return {{"killAllSessionsByPattern", patterns.finish_array()}, {"$db", "admin"}};
}

// The ids are final, so the command goes as this node's own, not as the caller's.
void tell_shards(RoutingCache& cache, DocumentView command) {
  const net::TaskTag nobody({});
  for (const RemoteReply& reply : Errand::read(command, {}).ask_all(every_replica_set(cache))) {
    reply.require_ok();
  }
}

}  // namespace

void connect_sessions(Server& server, RoutingCache& cache, Transactions& transactions) {
  SessionTable::Hooks& hooks = server.sessions().hooks();
  hooks.ended = [&transactions](const SessionSet& ended) { transactions.end_sessions(ended); };
  hooks.killed = [&cache](const SessionSet& killed) { tell_shards(cache, kill_command(killed)); };
  hooks.alive = [&cache](const std::vector<Uuid>& alive) {
    try {
      const net::TimeLimit limit(net::Clock::now() + kRefreshPatience);
      tell_shards(cache, name_sessions("refreshSessions", alive));
    } catch (const Error& error) {
      log::info("Not every shard heard which sessions are alive: {}", error.what());
    }
  };
}

}  // namespace ostraca::router
