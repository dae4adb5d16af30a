#include "deploy/layout.h"

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/json.h"
#include "server/net/tls.h"
#include "server/process/files.h"

namespace ostraca::deploy {
namespace {

constexpr const char* kHost = "127.0.0.1";
constexpr int kMaxShards = 64;
constexpr int kMaxMembers = 7;  // The most voters in a set.

std::string layout_path(const std::string& folder) { return folder + "/cluster.json"; }

int config_servers(const Layout& layout) { return layout.members == 1 ? 1 : 3; }

Node make_node(const Layout& layout, const std::string& name, Program program, int port) {
  return {.name = name,
          .program = program,
          .address = {kHost, static_cast<std::uint16_t>(port)},
          .folder = layout.folder + "/" + name};
}

ReplicaSet make_set(const Layout& layout, const std::string& name, Program program, int first_port,
                    int size) {
  ReplicaSet set{.name = name};
  for (int i = 0; i < size; ++i) {
    Node member = make_node(layout, fmt::format("{}-{}", name, i), program, first_port + i);
    member.set = name;
    set.members.push_back(std::move(member));
  }
  return set;
}

void require_range(std::string_view flag, int value, int most) {
  if (value >= 1 && value <= most) return;
  fail(ErrorCode::kInvalidOptions, "{} must be from 1 to {}, not {}", flag, most, value);
}

}  // namespace

std::string ReplicaSet::connection_string() const {
  std::string text = name + "/";
  for (const Node& member : members) text += member.address.to_string() + ",";
  text.pop_back();
  return text;
}

std::optional<Layout> Layout::load(const std::string& folder) {
  const std::string path = layout_path(folder);
  const std::optional<std::string> text = read_file(path);
  if (!text) return std::nullopt;
  try {
    const Document record = parse_json(*text);
    const Fields fields(record, "cluster");
    Layout layout{
        .folder = folder,
        .port = fields.required("port", Type::kInt).as_int(),
        .shards = fields.required("shards", Type::kInt).as_int(),
        .members = fields.required("members", Type::kInt).as_int(),
        .assembled = fields.has("added") ? fields.required("added", Type::kInt).as_int() : 0};
    if (fields.has("httpPort")) layout.http_port = fields.required("httpPort", Type::kInt).as_int();
    layout.validate();
    return layout;
  } catch (const Error& error) {
    fail(ErrorCode::kFailedToParse, "{} is damaged: {}", path, error.what());
  }
}

Layout Layout::require(const std::string& folder) {
  std::optional<Layout> layout = load(folder);
  if (!layout) {
    fail(ErrorCode::kNonExistentPath, "there is no cluster in {}; name its folder with --dir",
         folder);
  }
  return std::move(*layout);
}

void Layout::save() const {
  const Document record{{"port", port},
                        {"shards", shards},
                        {"members", members},
                        {"added", assembled},
                        {"httpPort", http_port}};
  replace_file(layout_path(folder), to_json(record) + "\n");
}

void Layout::validate() const {
  require_range("--shards", shards, kMaxShards);
  if (assembled < 0 || assembled > shards) {
    fail(ErrorCode::kInvalidOptions,
         "this folder's cluster has --shards {}, and up only adds more; see removeShard",
         assembled);
  }
  require_range("--members", members, kMaxMembers);
  require_range("--port", port, UINT16_MAX - config_servers(*this) - shards * members);
  if (http_port == 0) return;
  require_range("--httpPort", http_port, UINT16_MAX);
  if (http_port >= port && http_port <= nodes().back().address.port) {
    fail(ErrorCode::kInvalidOptions, "--httpPort {} is among the nodes' ports", http_port);
  }
}

Node Layout::router() const { return make_node(*this, "router", Program::kRouter, port); }

ReplicaSet Layout::config_set() const {
  return make_set(*this, "configsvr", Program::kConfigServer, port + 1, config_servers(*this));
}

std::vector<ReplicaSet> Layout::shard_sets() const {
  std::vector<ReplicaSet> sets;
  for (int i = 0; i < shards; ++i) {
    const int first_port = port + 1 + config_servers(*this) + i * members;
    sets.push_back(
        make_set(*this, fmt::format("shard{}", i), Program::kShard, first_port, members));
  }
  return sets;
}

std::vector<ReplicaSet> Layout::sets() const {
  std::vector<ReplicaSet> sets = shard_sets();
  sets.insert(sets.begin(), config_set());
  return sets;
}

std::vector<Node> Layout::nodes() const {
  std::vector<Node> nodes{router()};
  for (const ReplicaSet& set : sets()) {
    nodes.insert(nodes.end(), set.members.begin(), set.members.end());
  }
  return nodes;
}

std::string Layout::dashboard_url() const {
  return fmt::format("{}://{}:{}/", net::tls_mode() == net::TlsMode::kDisabled ? "http" : "https",
                     router().address.host, http_port);
}

std::string Layout::uri() const {
  return fmt::format("mongodb://{}/", router().address.to_string());
}

}  // namespace ostraca::deploy
