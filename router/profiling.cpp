#include "router/profiling.h"

#include <algorithm>

#include "server/log.h"
#include "server/monitoring/monitoring.h"
#include "server/server.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::seconds kRemovalPatience{2};

std::vector<Target> profiling_sets(RoutingCache& cache, std::string_view database) {
  if (is_internal_database(database)) return {Target{&cache.config()}};
  return cache.fetch_shards();
}

std::vector<Document> run_on_profiling_sets(RoutingCache& cache, Context& context,
                                            const Arguments& args) {
  const Errand errand = Errand::write(context, args.all(), Retry::kAlways);
  std::vector<Document> bodies;
  for (const RemoteReply& reply : errand.ask_all(profiling_sets(cache, args.database()))) {
    bodies.push_back(relay(context, reply));
  }
  return bodies;
}

// No shard may hold a part of a database that the catalog lacks.
void require_database(RoutingCache& cache, std::string_view database) {
  cache.find(database, {}, IfNoDatabase::kCreate);
}

}  // namespace

Document configure_profilers(RoutingCache& cache, Context& context, const Arguments& args) {
  Document own = context.server.monitoring().profiler.configure(context, args);
  if (Profiler::keeps_entries(args.integer(args.name()))) require_database(cache, args.database());
  std::vector<Document> replies = run_on_profiling_sets(cache, context, args);
  // A new primary or a new shard starts with the profiler off, and the reply must show that.
  const auto lowest = std::ranges::min_element(
      replies, {}, [](const Document& reply) { return reply["was"].to_long(); });
  return std::move(lowest == replies.end() ? own : *lowest);
}

void plan_profile_read(RoutingCache& cache, const Namespace& ns, ReadPlan& plan) {
  plan.targets = profiling_sets(cache, ns.database());
  plan.split = plan.split || plan.targets.size() > 1;
}

Document define_profiles(RoutingCache& cache, Context& context, const Arguments& args) {
  if (context.transaction) {
    fail(ErrorCode::kOperationNotSupportedInTransaction, "A transaction cannot define {}",
         Profiler::kCollection);
  }
  if (args.name() == "create") require_database(cache, args.database());
  run_on_profiling_sets(cache, context, args);
  return {};
}

void remove_profiles(RoutingCache& cache, std::string_view database) {
  const Document commands[] = {{{"profile", 0}, {"filter", "unset"}, {"$db", database}},
                               {{"drop", Profiler::kCollection}, {"$db", database}}};
  try {
    const net::TimeLimit limit(net::Clock::now() + kRemovalPatience);
    const std::vector<Target> shards = cache.fetch_shards();
    for (const Document& command : commands) {
      Errand{.command = command, .dispensable = true}.ask_all(shards);
    }
  } catch (const Error& error) {
    log::debug("A profile of {} may be left on a shard: {}", database, error.what());
  }
}

}  // namespace ostraca::router
