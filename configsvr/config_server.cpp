#include "configsvr/config_server.h"

#include <algorithm>

#include "configsvr/balancer/settings.h"
#include "configsvr/chunk_changes.h"
#include "configsvr/chunks.h"
#include "configsvr/collections.h"
#include "configsvr/consistency.h"
#include "configsvr/databases.h"
#include "configsvr/key_changes.h"
#include "configsvr/move_primary.h"
#include "configsvr/remove_shard.h"
#include "configsvr/rename.h"
#include "configsvr/resharding.h"
#include "configsvr/resharding_commands.h"
#include "configsvr/shard_collection.h"
#include "configsvr/shards.h"
#include "configsvr/survey.h"
#include "configsvr/views.h"
#include "configsvr/zones.h"
#include "server/cluster/view_messages.h"
#include "server/log.h"
#include "shard/commands/settings.h"

namespace ostraca::configsvr {
namespace {

using Handler = Document (*)(Runner&, const Arguments&);

constexpr std::chrono::seconds kUpkeepPeriod{10};
constexpr std::int64_t kMaxLogEntries = 10'000;

constexpr const OperationKind* kOperationKinds[] = {&kAddShard,
                                                    &kCreateDatabase,
                                                    &kDropDatabase,
                                                    &kShardCollection,
                                                    &kDropCollection,
                                                    &kCreateIndexes,
                                                    &kDropIndexes,
                                                    &kModifyCollection,
                                                    &kSplit,
                                                    &kMove,
                                                    &kRenameCollection,
                                                    &kMerge,
                                                    &kFlagJumbo,
                                                    &kUnlistShard,
                                                    &kRemoveShard,
                                                    &kReshardCollection,
                                                    &kUnshardCollection,
                                                    &kMoveCollection,
                                                    &kMovePrimary,
                                                    &kRefineShardKey,
                                                    &kShardInPlace};

// Of a row in server/cluster/sharding_commands.cpp.
struct Served {
  std::string_view name;
  Handler handler;
  bool changes_shards = false;
};

constexpr Served kHandlers[] = {
    {"addShard", add_shard, true},
    {"listShards", list_shards},
    {"enableSharding", enable_sharding},
    {"shardCollection", shard_collection},
    {"reshardCollection", reshard_collection},
    {"unshardCollection", unshard_collection},
    {"moveCollection", move_collection},
    {"abortReshardCollection", abort_reshard_collection},
    {"abortUnshardCollection", abort_unshard_collection},
    {"abortMoveCollection", abort_move_collection},
    {"commitReshardCollection", commit_reshard_collection},
    {"movePrimary", move_primary},
    {"refineCollectionShardKey", refine_shard_key},
    {"split", split},
    {"moveChunk", move_chunk},
    {"moveRange", move_range},
    {"mergeChunks", merge_chunks},
    {"mergeAllChunksOnShard", merge_all_chunks_on_shard},
    {"clearJumboFlag", clear_jumbo_flag},
    {"removeShard", remove_shard, true},
    {"addShardToZone", add_shard_to_zone},
    {"removeShardFromZone", remove_shard_from_zone},
    {"updateZoneKeyRange", update_zone_key_range},
    {"configureCollectionBalancing", configure_collection_balancing},
};

constexpr std::pair<std::string_view, Document (Balancer::*)(const Arguments&)>
    kBalancerHandlers[] = {
        {"balancerStart", &Balancer::start},
        {"balancerStop", &Balancer::stop},
        {"balancerStatus", &Balancer::status},
        {"balancerCollectionStatus", &Balancer::collection_status},
};

// A message's decoder checks its fields.
template <class Message, Handler kHandler>
constexpr Command<Runner> row(Access access, std::string_view help) {
  return {Message::kName,
          help,
          {Action::kInternal, Scope::kCluster},
          access,
          kAnyFields,
          [](Runner& runner, Context&, const Arguments& args) { return kHandler(runner, args); }};
}

constexpr Command<Runner> kRouterCommands[] = {
    row<cluster::FetchDatabase, fetch_database>(Access::kRead, "Says where a database is."),
    row<cluster::FetchCollection, fetch_collection>(Access::kRead, "Gives a collection's chunks."),
    row<cluster::ChangeShardedCollection, change_sharded_collection>(
        Access::kWrite, "Drops a sharded collection, or changes its indexes."),
    row<cluster::CheckMetadata, check_metadata>(Access::kRead,
                                                "Compares the catalog with the shards."),
    row<cluster::DropDatabase, drop_database>(Access::kWrite, "Drops a database on every shard."),
    row<cluster::RefreshViews, refresh_views>(
        Access::kWrite, "Tells a collection's shards of the materialized views on it."),
};

void keep_catalog_tidy(Cluster& cluster, SharedSettings& settings) {
  while (true) {
    try {
      follow_shards(cluster);
      for (const Table log : {Table::kChangelog, Table::kActionLog}) {
        const std::int64_t excess = cluster.catalog().count(log) - kMaxLogEntries;
        if (excess > 0) erase_matching(cluster.engine, log, {}, excess);
      }
      cluster.chunk_lists.forget_dropped(cluster.catalog());
      settings.spread();
    } catch (const Error& error) {
      net::check_interrupt();
      log::warning("Could not tidy the catalog: {}", error.what());
    }
    net::sleep_for(kUpkeepPeriod);
  }
}

}  // namespace

ConfigServer::ConfigServer(const Options& options)
    : member_(options),
      cluster_{member_.engine(),
               member_.server().background_loop(),
               {member_.server().clock(), member_.server().background_loop()}},
      runner_(cluster_, kOperationKinds) {
  cluster::add_sharding_commands(
      member_.server().commands(),
      [this](const cluster::ShardingCommand& command) { return handler_for(command.name); });
  member_.server().commands().add(kRouterCommands, runner_);
  add_surveys(member_.server(), cluster_);
  member_.engine().add_primary_duty(cluster_.loop, [this] { runner_.lead(); });
  member_.engine().add_primary_duty(cluster_.loop,
                                    [this] { keep_catalog_tidy(cluster_, settings_); });
  member_.engine().add_primary_duty(cluster_.loop, [this] { balancer_.run(); });
  member_.settings().on_change = [this] { settings_.spread(); };
  try {
    member_.start();
  } catch (const std::exception&) {
    member_.stop();  // Its commands and duties use the other members.
    throw;
  }
}

ConfigServer::~ConfigServer() { member_.stop(); }

cluster::ShardingHandler ConfigServer::handler_for(std::string_view command) {
  for (const auto& [name, serve] : kBalancerHandlers) {
    if (name != command) continue;
    return [this, serve](Context&, const Arguments& args) { return (balancer_.*serve)(args); };
  }
  const auto* served = std::ranges::find(kHandlers, command, &Served::name);
  INVARIANT(served != std::end(kHandlers));
  return [this, served](Context&, const Arguments& args) {
    Document reply = served->handler(runner_, args);
    if (served->changes_shards) {
      balancer_.wake();
      settings_.spread();
    }
    return reply;
  };
}

}  // namespace ostraca::configsvr
