#include "shard/commands/snapshots.h"

#include <set>

#include "server/cluster/replica_set_client.h"
#include "server/commands/cursor_reply.h"
#include "server/log.h"
#include "server/server.h"
#include "shard/catalog/listing.h"
#include "shard/commands/definitions.h"
#include "shard/replication/replica.h"
#include "shard/storage/store.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {
namespace {

constexpr std::string_view kPassHold = "_holdHistory";
constexpr std::chrono::seconds kPassHoldLimit{1};

// By itself a shard cannot tell its orphans from its data, nor give a state of the cluster.
void require_whole_deployment(const Context& context, std::string_view shard = {}) {
  const Options& options = context.server.options();
  if (!context.route && (options.shard_server || options.program == Program::kConfigServer)) {
    fail(ErrorCode::kIllegalOperation, "This member is part of a cluster; connect to a router");
  }
  if (!shard.empty()) fail(ErrorCode::kInvalidOptions, "Only a router takes the name of a shard");
}

void apply_hold(const Store& store, const HoldHistory& request) {
  if (request.release) return store.release(request.id);
  store.hold(request.id, kHoldLease);
}

Document run_pass_hold(Engine& engine, Context& /*context*/, const Arguments& args) {
  apply_hold(engine.store(), HoldHistory::decode(args));
  return {};
}

// Any other member may be the primary before the backup ends. One that misses the hold only matters
// then, so it is no reason to fail now.
void pass_hold_on(const replication::Replica& replica, const HoldHistory& request) {
  const Document command{{kPassHold, request.id}, {"release", request.release}, {"$db", "admin"}};
  std::vector<net::Address> others =
      cluster::ConnectionString::parse(replica.connection_string()).hosts;
  std::erase_if(others, [primary = replica.primary_address()](const net::Address& member) {
    return member.to_string() == primary;
  });
  net::run_concurrently(others.size(), [&](std::size_t i) {
    try {
      net::call(others[i], command, net::Clock::now() + kPassHoldLimit);
    } catch (const Error& error) {
      log::info("{} has missed a backup's hold: {}", others[i].to_string(), error.what());
    }
  });
}

Document describe_for_backup(const Catalog& then, const Catalog& now, std::string_view database,
                             DocumentView listed) {
  const Namespace name(database, listed["name"].as_string());
  Builder row;
  row.add("db", database).add("listed", listed).open_array("indexes");
  if (const auto collection = then.find(name).collection) {
    for (const Document& spec : index_specs(*collection)) row.push(spec);
  }
  // Totals have no history.
  const auto current = now.find(name).collection;
  return row.close().add("documents", current ? current->totals->documents.load() : 0).finish();
}

std::vector<Document> describe_snapshot(const Snapshot& snapshot, const Catalog& now) {
  Catalog then;
  then.load(snapshot, snapshot.time(), TableId::kFirstAllocated);
  std::set<std::string> databases;
  for (const CatalogEntry& entry : then.list()) {
    if (entry.frozen() && !entry.placement->leaving) {
      fail(ErrorCode::kSnapshotUnavailable, "{} was changing shards at the time to read at",
           entry.collection->name.full());
    }
    databases.emplace(entry.collection->name.database());
  }
  std::vector<Document> rows;
  for (const std::string& database : databases) {
    for (const Document& listed : describe_database(then, database)) {
      rows.push_back(describe_for_backup(then, now, database, listed));
    }
  }
  return rows;
}

constexpr Field kPassHoldFields[] = {{.name = "release", .type = FieldType::kBool}};

constexpr Command<Engine> kCommands[] = {
    {.name = kPassHold,
     .help = "Has a secondary keep the history that its primary holds.",
     .privilege = {Action::kInternal, Scope::kCluster},
     .fields = kPassHoldFields,
     .run = run_pass_hold},
};

}  // namespace

MemberSnapshots::MemberSnapshots(Server& server, Engine& engine) : engine_(engine) {
  add_snapshot_commands(server.commands(), *this);
  server.commands().add(kCommands, engine);
}

ClusterTime MemberSnapshots::hold(Context& context, const HoldHistory& request) {
  require_whole_deployment(context);
  apply_hold(engine_.store(), request);
  pass_hold_on(engine_.replica(), request);
  return engine_.clock().tick();
}

Document MemberSnapshots::list(Context& context, SnapshotOf snapshot) {
  require_whole_deployment(context, snapshot.shard);
  const Snapshot state = engine_.snapshot_at(snapshot.time);
  std::vector<Document> rows;
  net::run_blocking([&] { rows = describe_snapshot(state, engine_.catalog()); });
  return reply_with_documents(context, {"admin", query::kNoCollection}, std::move(rows), {});
}

Document MemberSnapshots::read(Context& context, SnapshotOf snapshot, const Namespace& name) {
  require_whole_deployment(context, snapshot.shard);
  engine_.read_at(name, snapshot.time).entry.refuse_view();
  context.read_concern.at = snapshot.time;
  const Document find{{"find", name.collection()}};
  std::unique_ptr<Query> query = Query::parse(context, Arguments(find, name.database()));
  context.server.node().data().open(context, *query);
  return reply_with_cursor(context, std::move(query), {});
}

}  // namespace ostraca::shard
