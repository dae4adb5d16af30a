#include "router/presence.h"

#include <algorithm>

#include "server/log.h"
#include "server/version.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::seconds kPingInterval{30};
constexpr std::chrono::seconds kShardListInterval{5};

Document ping_command(std::string_view name, std::string_view address, Date started) {
  const Date now = Date::now();
  const Document state{{"ping", now},
                       {"up", (now.millis - started.millis) / 1000},
                       {"waiting", true},
                       {"mongoVersion", kCompatibleVersion},
                       {"advisoryHostFQDNs", Array()},
                       {"created", started},
                       {"address", address}};
  const Document statement{
      {"q", Document{{"_id", name}}}, {"u", Document{{"$set", state}}}, {"upsert", true}};
  return {{"update", "mongos"}, {"updates", Array{statement}}, {"$db", "config"}};
}

}  // namespace

std::string own_address(const Options& options) {
  const auto is_remote = [](const std::string& host) {
    return host != "localhost" && !net::is_loopback(net::Address{host, 1}.to_string());
  };
  const auto remote = std::ranges::find_if(options.bind_hosts, is_remote);
  const std::string& host =
      remote != options.bind_hosts.end() ? *remote : options.bind_hosts.front();
  const bool is_wildcard = host == "0.0.0.0" || host == "::";
  return net::Address{is_wildcard ? net::host_name() : host, options.port}.to_string();
}

void report_presence(cluster::ReplicaSetClient& config, const Options& options) {
  const std::string name = net::Address{net::host_name(), options.port}.to_string();
  const Date started = Date::now();
  while (true) {
    try {
      config.run(ping_command(name, own_address(options), started));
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
