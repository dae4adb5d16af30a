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

using cluster::ShardingCommand;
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

constexpr std::pair<ShardingCommand, Handler> kHandlers[] = {
    {ShardingCommand::kAddShard, add_shard},
    {ShardingCommand::kListShards, list_shards},
    {ShardingCommand::kEnableSharding, enable_sharding},
    {ShardingCommand::kShardCollection, shard_collection},
    {ShardingCommand::kReshardCollection, reshard_collection},
    {ShardingCommand::kUnshardCollection, unshard_collection},
    {ShardingCommand::kMoveCollection, move_collection},
    {ShardingCommand::kAbortReshardCollection, abort_reshard_collection},
    {ShardingCommand::kAbortUnshardCollection, abort_unshard_collection},
    {ShardingCommand::kAbortMoveCollection, abort_move_collection},
    {ShardingCommand::kCommitReshardCollection, commit_reshard_collection},
    {ShardingCommand::kMovePrimary, move_primary},
    {ShardingCommand::kRefineCollectionShardKey, refine_shard_key},
    {ShardingCommand::kSplit, split},
    {ShardingCommand::kMoveChunk, move_chunk},
    {ShardingCommand::kMoveRange, move_range},
    {ShardingCommand::kMergeChunks, merge_chunks},
    {ShardingCommand::kMergeAllChunksOnShard, merge_all_chunks_on_shard},
    {ShardingCommand::kClearJumboFlag, clear_jumbo_flag},
    {ShardingCommand::kRemoveShard, remove_shard},
    {ShardingCommand::kAddShardToZone, add_shard_to_zone},
    {ShardingCommand::kRemoveShardFromZone, remove_shard_from_zone},
    {ShardingCommand::kUpdateZoneKeyRange, update_zone_key_range},
    {ShardingCommand::kConfigureCollectionBalancing, configure_collection_balancing},
};

constexpr std::pair<ShardingCommand, Document (Balancer::*)(const Arguments&)> kBalancerHandlers[] =
    {
        {ShardingCommand::kBalancerStart, &Balancer::start},
        {ShardingCommand::kBalancerStop, &Balancer::stop},
        {ShardingCommand::kBalancerStatus, &Balancer::status},
        {ShardingCommand::kBalancerCollectionStatus, &Balancer::collection_status},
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
  cluster::add_sharding_commands(member_.server().commands(), *this);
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

Document ConfigServer::run(ShardingCommand command, Context& /*context*/, const Arguments& args) {
  for (const auto& [served, handler] : kBalancerHandlers) {
    if (served == command) return (balancer_.*handler)(args);
  }
  const auto* row = std::ranges::find(kHandlers, command, [](const auto& it) { return it.first; });
  INVARIANT(row != std::end(kHandlers));
  Document reply = row->second(runner_, args);
  if (command == ShardingCommand::kAddShard || command == ShardingCommand::kRemoveShard) {
    balancer_.wake();
    settings_.spread();
  }
  return reply;
}

}  // namespace ostraca::configsvr
