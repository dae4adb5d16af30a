#include "configsvr/config_server.h"

#include <algorithm>

#include "configsvr/chunks.h"
#include "configsvr/collections.h"
#include "configsvr/consistency.h"
#include "configsvr/databases.h"
#include "configsvr/key_changes.h"
#include "configsvr/move_primary.h"
#include "configsvr/rename.h"
#include "configsvr/resharding.h"
#include "configsvr/resharding_commands.h"
#include "configsvr/shard_collection.h"
#include "configsvr/shards.h"
#include "server/log.h"
#include "shard/commands/settings.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardingCommand;
using Handler = Document (*)(Runner&, const Arguments&);

constexpr std::chrono::seconds kUpkeepPeriod{10};
constexpr std::int64_t kMaxChangelogEntries = 10'000;
constexpr std::string_view kBalancerSetting = "balancer";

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
                                                    &kReshardCollection,
                                                    &kUnshardCollection,
                                                    &kMoveCollection,
                                                    &kMovePrimary,
                                                    &kRefineShardKey,
                                                    &kShardInPlace};

const char* balancer_mode(bool stopped) { return stopped ? "off" : "full"; }

template <bool kStopped>
Document switch_balancer(Runner& runner, const Arguments& /*args*/) {
  const Document setting{
      {"_id", kBalancerSetting}, {"mode", balancer_mode(kStopped)}, {"stopped", kStopped}};
  edit_catalog(runner.cluster().engine,
               [&setting](CatalogEdit& edit) { edit.set(Table::kSettings, setting); });
  return {};
}

Document balancer_status(Runner& runner, const Arguments& /*args*/) {
  const Document setting =
      runner.cluster().catalog().get(Table::kSettings, kBalancerSetting).value_or(Document());
  const bool stopped = setting["stopped"].truthy() || equal(setting["mode"], "off");
  return {{"mode", balancer_mode(stopped)},
          {"inBalancerRound", false},
          {"numBalancerRounds", std::int64_t{0}}};
}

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
    {ShardingCommand::kBalancerStart, switch_balancer<false>},
    {ShardingCommand::kBalancerStop, switch_balancer<true>},
    {ShardingCommand::kBalancerStatus, balancer_status},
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
};

void keep_catalog_tidy(Cluster& cluster, SharedSettings& settings) {
  while (true) {
    try {
      follow_shards(cluster);
      const std::int64_t excess = cluster.catalog().count(Table::kChangelog) - kMaxChangelogEntries;
      if (excess > 0) erase_matching(cluster.engine, Table::kChangelog, {}, excess);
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
  member_.engine().add_primary_duty(cluster_.loop, [this] { runner_.lead(); });
  member_.engine().add_primary_duty(cluster_.loop,
                                    [this] { keep_catalog_tidy(cluster_, settings_); });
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
  const auto* row = std::ranges::find(kHandlers, command, [](const auto& it) { return it.first; });
  INVARIANT(row != std::end(kHandlers));
  Document reply = row->second(runner_, args);
  if (command == ShardingCommand::kAddShard) settings_.spread();
  return reply;
}

}  // namespace ostraca::configsvr
