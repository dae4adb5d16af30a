#include "tests/support/deployment.h"

#include <algorithm>

namespace ostraca::test {
namespace {

Document hello(const Server& server) { return server.client().admin(Document{{"hello", 1}}); }

}  // namespace

void Deployment::kill_all() {
  // Frozen first, so that none of them sees another die.
  for (Server* server : servers()) {
    if (server->responsive()) server->freeze();
  }
  for (Server* server : servers()) server->kill();
}

void Deployment::start_all() {
  std::vector<Server*> stopped = servers();
  std::erase_if(stopped, [](Server* server) { return server->running(); });
  for (Server* server : stopped) server->launch();
  for (Server* server : stopped) server->wait_until_listening();
}

void Deployment::show_logs() {
  for (const Server* server : servers()) server->show_log();
}

std::string with_option(const std::string& uri, const std::string& option) {
  return uri + (uri.ends_with('/') ? "?" : "&") + option;
}

Single::Single(const Programs& programs)
    : server_(programs, Role::kShard, programs.is_mongodb ? Flags{"--replSet", "rs"} : Flags{}) {
  server_.wait_until_listening();
  if (programs.is_mongodb) {
    const Document member{{"_id", 0}, {"host", server_.address()}};
    const Document config{{"_id", "rs"}, {"members", Array{member}}};
    server_.client().admin(Document{{"replSetInitiate", config}});
  }
  poll_until("the member to take writes",
             [this] { return hello(server_)["isWritablePrimary"].truthy(); });
}

ReplicaSet::ReplicaSet(Options options, Programs programs)
    : options_(std::move(options)), programs_(std::move(programs)) {
  options_.flags.insert(options_.flags.end(), {"--replSet", options_.name});
  for (int i = 0; i < options_.members; ++i) launch_member();
  if (!options_.initiate) return;
  initiate(default_config());
  wait_until_ready();
}

Server& ReplicaSet::launch_member() {
  return members_.emplace_back(programs_, options_.role, options_.flags);
}

std::string ReplicaSet::hosts() const {
  std::string list;
  for (const Server& member : members_) list += (list.empty() ? "" : ",") + member.address();
  return list;
}

std::string ReplicaSet::uri() const {
  const std::string plain =
      fmt::format("mongodb://{}/?replicaSet={}", programs_.client_login + hosts(), name());
  return programs_.client_options.empty() ? plain : with_option(plain, programs_.client_options);
}

std::string ReplicaSet::connection_string() const { return name() + "/" + hosts(); }

std::vector<Server*> ReplicaSet::servers() {
  std::vector<Server*> all;
  for (Server& member : members_) all.push_back(&member);
  return all;
}

Document ReplicaSet::default_config() const {
  Builder config;
  config.add("_id", name());
  if (options_.role == Role::kConfigServer) config.add("configsvr", true);
  config.open_array("members");
  int id = 0;
  for (const Server& member : members_) {
    config.push(Document{{"_id", id++}, {"host", member.address()}});
  }
  return config.close().finish();
}

void ReplicaSet::initiate(DocumentView config) {
  for (Server& member : members_) member.wait_until_listening();
  members_.front().client().admin(Document{{"replSetInitiate", config}});
}

void ReplicaSet::wait_until_ready() {
  primary();
  poll_until("the members of " + name() + " to join", [this] {
    return std::ranges::all_of(members_, [](Server& member) {
      if (!member.responsive()) return true;
      const Document state = hello(member);
      return state["isWritablePrimary"].truthy() || state["secondary"].truthy();
    });
  });
}

Server& ReplicaSet::wait_for_member(std::string_view hello_flag) {
  auto found = members_.end();
  poll_until(fmt::format("a member of {} with {}", name(), hello_flag), [&] {
    found = std::ranges::find_if(members_, [hello_flag](Server& member) {
      return member.responsive() && hello(member)[hello_flag].truthy();
    });
    return found != members_.end();
  });
  return *found;
}

Cluster::Cluster(Shape shape, const Programs& programs)
    : config_({.name = "config",
               .members = shape.config_members,
               .role = Role::kConfigServer,
               .initiate = false},
              programs) {
  for (int i = 0; i < shape.shards; ++i) {
    shards_.emplace_back(ReplicaSet::Options{.name = fmt::format("shard{}", i),
                                             .members = shape.members,
                                             .flags = {"--shardsvr"},
                                             .initiate = false},
                         programs);
  }
  // The elections run side by side.
  config_.initiate(config_.default_config());
  for (ReplicaSet& shard : shards_) shard.initiate(shard.default_config());
  config_.wait_until_ready();
  for (int i = 0; i < shape.routers; ++i) {
    routers_.emplace_back(programs, Role::kRouter,
                          Flags{"--configdb", config_.connection_string()});
  }
  for (Server& router : routers_) router.wait_until_listening();
  for (ReplicaSet& shard : shards_) {
    shard.wait_until_ready();
    router().client().admin(Document{{"addShard", shard.connection_string()}});
  }
}

std::vector<Server*> Cluster::servers() {
  std::vector<Server*> all = config_.servers();
  for (ReplicaSet& shard : shards_) {
    for (Server* member : shard.servers()) all.push_back(member);
  }
  for (Server& router : routers_) all.push_back(&router);
  return all;
}

bool is_router(Client& client) {
  return client.admin(Document{{"hello", 1}})["msg"].identical("isdbgrid");
}

}  // namespace ostraca::test
