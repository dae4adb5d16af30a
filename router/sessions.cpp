#include "router/sessions.h"

#include "router/errand.h"
#include "server/log.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::seconds kRefreshPatience{2};

// An empty list of ids stands for all sessions.
void tell_shards(RoutingCache& cache, std::string_view command, std::span<const Uuid> ids) {
  Builder request;
  request.open_array(command);
  for (const Uuid& id : ids) request.push(Document{{"id", id}});
  request.close().add("$db", "admin");
  std::vector<Target> targets = cache.fetch_shards();
  targets.push_back({&cache.config()});
  for (const RemoteReply& reply : Errand::read(request.finish_view(), {}).ask_all(targets)) {
    reply.require_ok();
  }
}

}  // namespace

void connect_sessions(Server& server, RoutingCache& cache, Transactions& transactions) {
  SessionTable::Hooks& hooks = server.sessions().hooks();
  hooks.ended = [&transactions](const SessionSet& ended) { transactions.end_sessions(ended); };
  hooks.killed = [&cache](const SessionSet& killed) {
    tell_shards(cache, "killSessions", killed.ids().value_or(std::vector<Uuid>()));
  };
  hooks.alive = [&cache](const std::vector<Uuid>& alive) {
    try {
      const net::TimeLimit limit(net::Clock::now() + kRefreshPatience);
      tell_shards(cache, "refreshSessions", alive);
    } catch (const Error& error) {
      log::info("Not every shard heard which sessions are alive: {}", error.what());
    }
  };
}

}  // namespace ostraca::router
