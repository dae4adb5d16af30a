#include "server/cluster/sharding_commands.h"

namespace ostraca::cluster {
namespace {

using enum ShardingCommand;

constexpr Field kAddShardFields[] = {{.name = "name", .type = FieldType::kString}};
constexpr Field kEnableShardingFields[] = {{.name = "primaryShard", .type = FieldType::kString}};
constexpr Field kShardCollectionFields[] = {
    {.name = "key", .type = FieldType::kDocument, .required = true},
    {.name = "unique", .type = FieldType::kFlag},
    {.name = "numInitialChunks", .type = FieldType::kNumber},
    {.name = "presplitHashedZones", .type = FieldType::kFlag},
    {.name = "collation", .type = FieldType::kDocument},
    {.name = "timeseries", .type = FieldType::kDocument},
};
constexpr Field kSplitFields[] = {
    {.name = "find", .type = FieldType::kDocument},
    {.name = "bounds", .type = FieldType::kArray},
    {.name = "middle", .type = FieldType::kDocument},
};
constexpr Field kMoveChunkFields[] = {
    {.name = "to", .type = FieldType::kString, .required = true},
    {.name = "find", .type = FieldType::kDocument},
    {.name = "bounds", .type = FieldType::kArray},
    {.name = "forceJumbo", .type = FieldType::kFlag},
    {.name = "_secondaryThrottle", .type = FieldType::kFlag},
    {.name = "_waitForDelete", .type = FieldType::kFlag},
};
constexpr Field kMoveRangeFields[] = {
    {.name = "toShard", .type = FieldType::kString, .required = true},
    {.name = "min", .type = FieldType::kDocument},
    {.name = "max", .type = FieldType::kDocument},
    {.name = "forceJumbo", .type = FieldType::kFlag},
    {.name = "secondaryThrottle", .type = FieldType::kFlag},
    {.name = "waitForDelete", .type = FieldType::kFlag},
};

template <ShardingCommand kCommand>
Document run(ShardingService& service, Context& context, const Arguments& args) {
  return service.run(kCommand, context, args);
}

constexpr Privilege kManage{Action::kManage, Scope::kCluster};
constexpr Privilege kInspect{Action::kInspect, Scope::kCluster};

// Name, help, privilege, access, fields, handler.
constexpr Command<ShardingService> kCommands[] = {
    {"addShard", "Adds a replica set to the cluster.", kManage, Access::kWrite, kAddShardFields,
     run<kAddShard>},
    {"listShards", "Lists the cluster's shards.", kInspect, Access::kRead, {}, run<kListShards>},
    {"enableSharding", "Creates a database, on a primary shard that may be chosen.", kManage,
     Access::kWrite, kEnableShardingFields, run<kEnableSharding>},
    {"shardCollection", "Spreads a collection over the shards by a key.", kManage, Access::kWrite,
     kShardCollectionFields, run<kShardCollection>},
    {"split", "Cuts a chunk in two.", kManage, Access::kWrite, kSplitFields, run<kSplit>},
    {"moveChunk", "Moves a chunk to another shard.", kManage, Access::kWrite, kMoveChunkFields,
     run<kMoveChunk>},
    {"moveRange", "Moves a range of shard keys to another shard.", kManage, Access::kWrite,
     kMoveRangeFields, run<kMoveRange>},
    {"balancerStart", "Turns the balancer on.", kManage, Access::kWrite, {}, run<kBalancerStart>},
    {"balancerStop", "Turns the balancer off.", kManage, Access::kWrite, {}, run<kBalancerStop>},
    {"balancerStatus",
     "Says whether the balancer is on.",
     kInspect,
     Access::kRead,
     {},
     run<kBalancerStatus>},
};

}  // namespace

void add_sharding_commands(CommandTable& table, ShardingService& service) {
  table.add(kCommands, service);
}

}  // namespace ostraca::cluster
