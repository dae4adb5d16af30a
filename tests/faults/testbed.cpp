#include "tests/faults/testbed.h"

#include <algorithm>
#include <filesystem>

namespace ostraca::test {
namespace {

constexpr int kConfigMembers = 3;
// A killed router's open transactions keep their locks for this long.
constexpr int kTransactionSeconds = 3;

bool says(Node& node, std::string_view hello_flag) {
  const std::optional<Document> hello = node.ask(Document{{"hello", 1}});
  return hello && (*hello)[hello_flag].truthy();
}

std::vector<std::string> addresses_of(const std::vector<Node*>& nodes) {
  std::vector<std::string> addresses;
  for (const Node* node : nodes) addresses.push_back(node->address());
  return addresses;
}

std::string host_list(const std::vector<Node*>& nodes) {
  std::string list;
  for (const Node* node : nodes) list += (list.empty() ? "" : ",") + node->address();
  return list;
}

void wait_until_whole(const Set& set) {
  poll_until("a primary of " + set.name, [&] { return set.find_primary() != nullptr; });
  for (Node* node : set.nodes) {
    poll_until(node->name() + " to join its set",
               [node] { return says(*node, "secondary") || says(*node, "isWritablePrimary"); });
  }
}

}  // namespace

Node* Set::find_primary() const {
  const auto primary =
      std::ranges::find_if(nodes, [](Node* node) { return says(*node, "isWritablePrimary"); });
  return primary == nodes.end() ? nullptr : *primary;
}

Document Set::full_config() const {
  Builder config;
  config.add("_id", name);
  if (is_config) config.add("configsvr", true);
  config.open_array("members");
  for (const Node* node : nodes) {
    config.push(Document{{"_id", node->number()}, {"host", node->address()}});
  }
  return config.close().finish();
}

std::string Set::connection_string() const { return name + "/" + host_list(nodes); }

bool reconfigure(const Set& set, DocumentView changes) {
  Node* primary = set.find_primary();
  if (primary == nullptr) return false;
  const std::optional<Document> reply = primary->ask(Document{{"replSetGetConfig", 1}});
  if (!reply) return false;
  const DocumentView present = (*reply)["config"].as_document();
  Builder config;
  config.add("version", static_cast<int>(present["version"].to_long()) + 1);
  for (const auto& [name, value] : changes) config.add(name, value);
  for (const auto& [name, value] : present) {
    if (name != "version" && !changes.has(name)) config.add(name, value);
  }
  return primary->ask(Document{{"replSetReconfig", config.finish()}}).has_value();
}

Testbed::Testbed(const Shape& shape) {
  Flags shard_flags = shape.member_flags;
  if (shape.routers > 0) shard_flags.emplace_back("--shardsvr");
  for (const int members : shape.shard_members) {
    add_set(fmt::format("shard{}", sets_.size()), members, shape.shard_program, Role::kShard,
            shard_flags);
  }
  if (shape.routers > 0) {
    add_set("config", kConfigMembers, "ostraca-configsvr", Role::kConfigServer, shape.member_flags);
  }
  for (Node& node : nodes_) node.wait_until_listening();
  for (const Set& set : sets_) {
    Client::direct(set.nodes.front()->address())
        .admin(Document{{"replSetInitiate", set.full_config()}});
  }
  for (int i = 0; i < shape.routers; ++i) {
    routers_.push_back(&add_node(fmt::format("router{}", i), "ostraca-router", Role::kRouter,
                                 {"--configdb", sets_.back().connection_string()}));
  }
  for (Node* router : routers_) router->wait_until_listening();
  for (const Set& set : sets_) {
    wait_until_whole(set);
    if (routers_.empty() || set.is_config) continue;
    Client::direct(routers_.front()->address())
        .admin(Document{{"addShard", set.connection_string()}});
  }
}

Node& Testbed::add_node(std::string name, const std::string& program, Role role, Flags flags) {
  flags.insert(flags.end(),
               {"--setParameter", "enableTestCommands=1", "--setParameter",
                fmt::format("transactionLifetimeLimitSeconds={}", kTransactionSeconds)});
  const int number = static_cast<int>(nodes_.size()) + 1;
  return nodes_.emplace_back(std::move(name), number, program, role, flags, network_);
}

void Testbed::add_set(const std::string& name, int members, const std::string& program, Role role,
                      Flags flags) {
  flags.insert(flags.end(), {"--replSet", name});
  Set& set = sets_.emplace_back(Set{.name = name, .is_config = role == Role::kConfigServer});
  for (int i = 0; i < members; ++i) {
    set.nodes.push_back(&add_node(fmt::format("{}.{}", name, i), program, role, flags));
  }
}

std::string Testbed::uri(std::string_view options) const {
  const bool sharded = !routers_.empty();
  return fmt::format("mongodb://{}/?{}heartbeatFrequencyMS=500&localThresholdMS=1000&{}",
                     host_list(sharded ? routers_ : sets_.front().nodes),
                     sharded ? "" : "replicaSet=" + sets_.front().name + "&", options);
}

std::string Testbed::patient_uri() const { return uri("socketTimeoutMS=90000"); }

Addresses Testbed::addresses() const {
  // A client that gives up soon retries a write that is still running.
  Addresses addresses{
      .uri = uri("connectTimeoutMS=1000&socketTimeoutMS=2000&serverSelectionTimeoutMS=3000"),
      .routers = addresses_of(routers_)};
  for (const Set& set : sets_) {
    (set.is_config ? addresses.config : addresses.shards.emplace_back()) = {
        set.name, addresses_of(set.nodes)};
  }
  return addresses;
}

void Testbed::heal() {
  network_.heal();
  for (Node& node : nodes_) node.revive();
}

void Testbed::restore() {
  heal();
  for (Node& node : nodes_) node.wait_until_listening();
  for (const Set& set : sets_) {
    if (set.was_reconfigured) {
      const Document full = set.full_config();
      const Document changes{{"members", full["members"]}, {"settings", Document{}}};
      poll_until(set.name + " to take back its members", [&] { return reconfigure(set, changes); });
    }
    wait_until_whole(set);
  }
}

void Testbed::save_logs(const std::string& folder) const {
  std::filesystem::create_directories(folder);
  for (const Node& node : nodes_) node.save_log(folder);
}

}  // namespace ostraca::test
