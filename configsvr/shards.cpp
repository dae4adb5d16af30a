#include "configsvr/shards.h"

#include <algorithm>

#include "configsvr/placement.h"
#include "server/commands/change_feed.h"
#include "shard/replication/replica.h"

namespace ostraca::configsvr {
namespace {

using cluster::ConnectionString;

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
  std::vector<ShardEntry> shards = cluster.catalog().shards();
  // A stream may let go of one of these before it has heard.
  std::erase_if(shards, [](const ShardEntry& shard) { return shard.draining; });
  const shard::SetDatabasePlacement news{std::string(kAdditionsDatabase),
                                         cluster.engine.clock().tick()};
  const auto is_up = [&](const ShardEntry& shard) { return !cluster.shard(shard.name).is_down(); };
  if (shards.empty()) return;
  const auto chosen = std::ranges::find_if(shards, is_up);
  cluster.ask(chosen == shards.end() ? shards.front().name : chosen->name, news);
}

void refuse_known_databases(const CatalogView& view, const std::vector<std::string>& names) {
  for (const DatabaseEntry& known : view.databases()) {
    if (std::ranges::count(names, fold_case(known.name), fold_case) == 0) continue;
    fail(ErrorCode::kOperationFailed, "the replica set has a database {}, and so has the shard {}",
         known.name, known.primary);
  }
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
  if (operation.failure) return;
  edit.set(Table::kShards, operation.prepared);
  const std::string shard = ShardEntry::decode(operation.prepared).name;
  for (const std::string& name : decode_names(operation.details, "databases")) {
    edit.set(Table::kDatabases, DatabaseEntry{name, shard, *operation.version}.encode());
  }
}

void publish_add(Cluster& cluster, const Operation& operation) {
  if (operation.failure) return;
  const std::string shard = ShardEntry::decode(operation.prepared).name;
  for (const std::string& name : decode_names(operation.details, "databases")) {
    cluster.ask(shard, shard::SetDatabasePlacement{name, *operation.version, true});
  }
}

}  // namespace

const OperationKind kAddShard{
    .name = "addShard", .prepare = prepare_add, .commit = commit_add, .publish = publish_add};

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

  Cluster& cluster = runner.cluster();
  const auto already_added = [&] {
    return find_added(cluster.catalog(), seeds, name, args.has("name"));
  };
  std::vector<std::string> databases;
  if (!already_added()) {
    check_seeds(seeds);
    // The set becomes their primary shard.
    cluster::ReplicaSetClient candidate(seeds.set_name, seeds, cluster.engine.clock(),
                                        cluster.loop);
    databases = user_databases_of(candidate);
  }
  // No other operation may create one of those databases in the meantime.
  Runner::Turn turn = runner.wait_turn(databases.empty() ? kShardsLock : kClusterLock);
  if (const auto added = already_added()) return {{"shardAdded", added->name}};
  refuse_known_databases(cluster.catalog(), databases);
  runner.run(std::move(turn), kAddShard,
             merged(Document{{"databases", encode_names(databases)}},
                    ShardEntry{name, seeds.to_string()}.encode()));
  cluster.shard(name);  // So that the first write finds its primary known.
  return {{"shardAdded", name}};
}

Document list_shards(Runner& runner, const Arguments& /*args*/) {
  Builder reply;
  reply.open_array("shards");
  for (const Document& shard : runner.cluster().catalog().find(Table::kShards)) reply.push(shard);
  return reply.close().finish();
}

std::vector<std::string> user_databases_of(cluster::ReplicaSetClient& set) {
  const Document reply =
      set.run(Document{{"listDatabases", 1}, {"nameOnly", true}, {"$db", "admin"}});
  std::vector<std::string> names;
  for (const DocumentView listed : Fields(reply, "listDatabases").documents("databases")) {
    const std::string_view name = Fields(listed, "database").string("name");
    if (!is_internal_database(name)) names.emplace_back(name);
  }
  return names;
}

void follow_shards(Cluster& cluster) {
  cluster.registry.follow([&cluster] { return cluster.catalog().shards(); });
  for (ShardEntry& shard : cluster.catalog().shards()) {
    std::string host = cluster.registry.add(shard).connection_string().to_string();
    if (host == shard.host) continue;
    shard.host = std::move(host);
    edit_catalog(cluster.engine,
                 [&shard](CatalogEdit& edit) { edit.update(Table::kShards, shard.encode()); });
  }
}

}  // namespace ostraca::configsvr
