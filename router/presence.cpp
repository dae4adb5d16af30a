#include "router/presence.h"

#include "server/log.h"
#include "server/version.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::seconds kPingInterval{30};
constexpr std::chrono::seconds kShardListInterval{5};

Document ping_command(std::string_view name, Date started) {
  const Date now = Date::now();
  const Document state{{"ping", now},
                       {"up", (now.millis - started.millis) / 1000},
                       {"waiting", true},
                       {"mongoVersion", kCompatibleVersion},
                       {"advisoryHostFQDNs", Array()},
                       {"created", started}};
  const Document statement{
      {"q", Document{{"_id", name}}}, {"u", Document{{"$set", state}}}, {"upsert", true}};
  return {{"update", "mongos"}, {"updates", Array{statement}}, {"$db", "config"}};
}

}  // namespace

void report_presence(cluster::ReplicaSetClient& config, std::uint16_t port) {
  const std::string name = net::Address{net::host_name(), port}.to_string();
  const Date started = Date::now();
  while (true) {
    try {
      config.run(ping_command(name, started));
    } catch (const Error& error) {
      net::check_interrupt();
      log::warning("Could not report to the config servers: {}", error.what());
    }
    net::sleep_for(kPingInterval);
  }
}

void follow_shards(cluster::RoutingCache& cache) {
  while (true) {
    net::sleep_for(kShardListInterval);
    try {
      cache.fetch_shards();
    } catch (const Error& error) {
      net::check_interrupt();
      log::debug("Could not list the shards: {}", error.what());
    }
  }
}

}  // namespace ostraca::router
