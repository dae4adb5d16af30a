#include "configsvr/shards.h"

#include <algorithm>

#include "server/commands/change_feed.h"
#include "shard/migration/messages.h"
#include "shard/replication/replica.h"

namespace ostraca::configsvr {
namespace {

using cluster::ConnectionString;

// No database can have this name.
constexpr std::string_view kShardsLock = "$shards";
constexpr std::chrono::seconds kHelloTimeout{5};

// Says at once what waiting for the set's primary would only time out on.
void check_seeds(const ConnectionString& seeds) {
  std::vector<net::Call> calls;
  calls.reserve(seeds.hosts.size());
  const Document hello{{"hello", 1}, {"$db", "admin"}};
  for (const net::Address& host : seeds.hosts) calls.emplace_back(host, wire::Outgoing{hello});

  const net::Deadline deadline = net::Clock::now() + kHelloTimeout;
  std::string obstacle;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    Document reply;
    try {
      reply = calls[i].wait(deadline);
    } catch (const Error& error) {
      net::check_interrupt();
      obstacle = error.what();
      continue;
    }
    const Fields fields(reply, "hello");
    const std::string host = seeds.hosts[i].to_string();
    if (fields.has("msg")) fail(ErrorCode::kIllegalOperation, "{} is a router", host);
    // A member may not have heard of its set's initiation yet.
    const std::string_view set = fields.string_or("setName", seeds.set_name);
    if (set == seeds.set_name) return;
    fail(ErrorCode::kOperationFailed, "{} belongs to the replica set {}, not to {}", host, set,
         seeds.set_name);
  }
  fail(ErrorCode::kFailedToSatisfyReadPreference, "no member of {} can be reached: {}",
       seeds.set_name, obstacle);
}

// The shard that this request has added already, if any. Throws if it conflicts with one.
std::optional<ShardEntry> find_added(const CatalogView& view, const ConnectionString& seeds,
                                     std::string_view name, bool named) {
  for (ShardEntry& shard : view.shards()) {
    const ConnectionString known = ConnectionString::parse(shard.host);
    if (known.set_name != seeds.set_name && shard.name != name) continue;
    const bool same_set = known.set_name == seeds.set_name &&
                          std::ranges::find_first_of(seeds.hosts, known.hosts) != seeds.hosts.end();
    if (same_set && (!named || shard.name == name)) return std::move(shard);
    fail(ErrorCode::kIllegalOperation, "this conflicts with the existing shard {} at {}",
         shard.name, shard.host);
  }
  return std::nullopt;
}

// A change stream reads every shard, so it learns from any one of them to look for the new one.
void announce_addition(Cluster& cluster) {
  const std::vector<ShardEntry> shards = cluster.catalog().shards();
  const shard::SetDatabasePlacement news{std::string(kAdditionsDatabase),
                                         cluster.engine.clock().tick()};
  const auto is_up = [&](const ShardEntry& shard) { return !cluster.shard(shard.name).is_down(); };
  if (shards.empty()) return;
  const auto chosen = std::ranges::find_if(shards, is_up);
  cluster.ask(chosen == shards.end() ? shards.front().name : chosen->name, news);
}

// Gives the entry with all of the set's members.
Document prepare_add(Cluster& cluster, const Operation& operation) {
  ShardEntry entry = ShardEntry::decode(operation.details);
  cluster::ReplicaSetClient candidate(entry.name, ConnectionString::parse(entry.host),
                                      cluster.engine.clock(), cluster.loop);
  const shard::JoinCluster join{entry.name, cluster.catalog().cluster_id(),
                                cluster.engine.replica().connection_string()};
  // First, so that the new shard's clock is past the announcement.
  announce_addition(cluster);
  candidate.run(join.encode());
  entry.host = candidate.connection_string().to_string();
  return entry.encode();
}

void commit_add(CatalogEdit& edit, const CatalogView& /*view*/, const Operation& operation) {
  if (!operation.failure) edit.set(Table::kShards, operation.prepared);
}

}  // namespace

const OperationKind kAddShard{.name = "addShard", .prepare = prepare_add, .commit = commit_add};

Document add_shard(Runner& runner, const Arguments& args) {
  const std::string_view host = args.string(args.name());
  if (host.find('/') == std::string_view::npos) {
    fail(ErrorCode::kOperationFailed,
         "a shard is a replica set: name it in the form set/host:port,host:port, not as '{}'",
         host);
  }
  const ConnectionString seeds = ConnectionString::parse(host);
  const std::string name(args.string_or("name", seeds.set_name));
  if (name.empty() || name == "config") {
    fail(ErrorCode::kBadValue, "a shard cannot be named '{}'", name);
  }

  Runner::Turn turn = runner.wait_turn(kShardsLock);
  if (const auto added = find_added(runner.cluster().catalog(), seeds, name, args.has("name"))) {
    return {{"shardAdded", added->name}};
  }
  check_seeds(seeds);
  runner.run(std::move(turn), kAddShard, ShardEntry{name, seeds.to_string()}.encode());
  runner.cluster().shard(name);  // So that the first write finds its primary known.
  return {{"shardAdded", name}};
}

Document list_shards(Runner& runner, const Arguments& /*args*/) {
  Builder reply;
  reply.open_array("shards");
  for (const Document& shard : runner.cluster().catalog().find(Table::kShards)) reply.push(shard);
  return reply.close().finish();
}

void follow_shards(Cluster& cluster) {
  for (ShardEntry& shard : cluster.catalog().shards()) {
    std::string host = cluster.registry.add(shard).connection_string().to_string();
    if (host == shard.host) continue;
    shard.host = std::move(host);
    edit_catalog(cluster.engine,
                 [&shard](CatalogEdit& edit) { edit.set(Table::kShards, shard.encode()); });
  }
}

}  // namespace ostraca::configsvr
