#include "server/cluster/sharding_commands.h"

#include "server/auth/rules.h"

namespace ostraca::cluster {
namespace {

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
constexpr Field kReshardCollectionFields[] = {
    {.name = "key", .type = FieldType::kDocument, .required = true},
    {.name = "unique", .type = FieldType::kFlag},
    {.name = "numInitialChunks", .type = FieldType::kNumber},
    {.name = "collation", .type = FieldType::kDocument},
    {.name = "zones", .type = FieldType::kArray},
    {.name = "shardDistribution", .type = FieldType::kArray},
    {.name = "forceRedistribution", .type = FieldType::kFlag},
};
constexpr Field kUnshardCollectionFields[] = {{.name = "toShard", .type = FieldType::kString}};
constexpr Field kMoveCollectionFields[] = {
    {.name = "toShard", .type = FieldType::kString, .required = true}};
constexpr Field kMovePrimaryFields[] = {
    {.name = "to", .type = FieldType::kString, .required = true}};
constexpr Field kRefineFields[] = {{.name = "key", .type = FieldType::kDocument, .required = true}};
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
constexpr Field kBalancingFields[] = {
    {.name = "chunkSize", .type = FieldType::kNumber},
    {.name = "defragmentCollection", .type = FieldType::kBool},
    {.name = "enableAutoMerger", .type = FieldType::kBool},
    {.name = "enableBalancing", .type = FieldType::kBool},
};
constexpr Field kMergeChunksFields[] = {
    {.name = "bounds", .type = FieldType::kArray, .required = true}};
constexpr Field kMergeAllFields[] = {
    {.name = "shard", .type = FieldType::kString, .required = true},
    {.name = "maxNumberOfChunksToMerge", .type = FieldType::kNumber},
};
constexpr Field kClearJumboFields[] = {
    {.name = "find", .type = FieldType::kDocument},
    {.name = "bounds", .type = FieldType::kArray},
};
constexpr Field kShardZoneFields[] = {
    {.name = "zone", .type = FieldType::kString, .required = true}};
constexpr Field kZoneRangeFields[] = {
    {.name = "min", .type = FieldType::kDocument, .required = true},
    {.name = "max", .type = FieldType::kDocument, .required = true},
    {.name = "zone", .type = FieldType::kString},
};

// As in MongoDB, these go by the rights on config.settings.
constexpr Privilege kSteerBalancer{Action::kMoveChunk, Scope::kCluster,
                                   auth::rules::steer_balancer};
constexpr Privilege kReadBalancer{Action::kListShards, Scope::kCluster, auth::rules::read_balancer};

constexpr ShardingCommand kCommands[] = {
    {"addShard",
     "Adds a replica set to the cluster.",
     {Action::kAddShard, Scope::kCluster},
     Access::kWrite,
     kAddShardFields},
    {"listShards",
     "Lists the cluster's shards.",
     {Action::kListShards, Scope::kCluster},
     Access::kRead},
    {"enableSharding",
     "Creates a database, on a primary shard that may be chosen.",
     {Action::kEnableSharding, Scope::kNamespace},
     Access::kWrite,
     kEnableShardingFields},
    {"shardCollection",
     "Spreads a collection over the shards by a key.",
     {Action::kEnableSharding, Scope::kNamespace},
     Access::kWrite,
     kShardCollectionFields},
    {"reshardCollection",
     "Gives a sharded collection a new key.",
     {Action::kReshardCollection, Scope::kNamespace},
     Access::kWrite,
     kReshardCollectionFields},
    {"unshardCollection",
     "Gathers a sharded collection on one shard.",
     {Action::kUnshardCollection, Scope::kNamespace},
     Access::kWrite,
     kUnshardCollectionFields},
    {"moveCollection",
     "Moves an unsharded collection to another shard.",
     {Action::kMoveCollection, Scope::kNamespace},
     Access::kWrite,
     kMoveCollectionFields},
    {"abortReshardCollection",
     "Stops a resharding, and leaves the collection as it was.",
     {Action::kReshardCollection, Scope::kNamespace},
     Access::kWrite},
    {"abortUnshardCollection",
     "Stops an unshardCollection.",
     {Action::kUnshardCollection, Scope::kNamespace},
     Access::kWrite},
    {"abortMoveCollection",
     "Stops a moveCollection.",
     {Action::kMoveCollection, Scope::kNamespace},
     Access::kWrite},
    {"commitReshardCollection",
     "Has a resharding switch as soon as it has copied.",
     {Action::kReshardCollection, Scope::kNamespace},
     Access::kWrite},
    {"movePrimary",
     "Gives a database another primary shard.",
     {Action::kMoveChunk, Scope::kNamespace},
     Access::kWrite,
     kMovePrimaryFields},
    {"refineCollectionShardKey",
     "Adds fields to the end of a shard key.",
     {Action::kRefineCollectionShardKey, Scope::kNamespace},
     Access::kWrite,
     kRefineFields},
    // A second one would cut one of the halves, or fail on the first one's bound.
    {"split",
     "Cuts a chunk in two.",
     {Action::kSplitChunk, Scope::kNamespace},
     Access::kWrite,
     kSplitFields,
     Retry::kIfNotRun},
    {"moveChunk",
     "Moves a chunk to another shard.",
     {Action::kMoveChunk, Scope::kNamespace},
     Access::kWrite,
     kMoveChunkFields},
    {"moveRange",
     "Moves a range of shard keys to another shard.",
     {Action::kMoveChunk, Scope::kNamespace},
     Access::kWrite,
     kMoveRangeFields},
    {"balancerStart", "Turns the balancer on.", kSteerBalancer, Access::kWrite},
    {"balancerStop", "Turns the balancer off.", kSteerBalancer, Access::kWrite},
    {"balancerStatus", "Says whether the balancer is on.", kReadBalancer, Access::kRead},
    {"balancerCollectionStatus", "Says whether a collection is balanced.", kReadBalancer,
     Access::kRead},
    {"configureCollectionBalancing",
     "Sets how one collection is balanced.",
     {Action::kMoveChunk, Scope::kNamespace},
     Access::kWrite,
     kBalancingFields},
    {"removeShard",
     "Drains a shard, says what is left on it, and at last removes it.",
     {Action::kRemoveShard, Scope::kCluster},
     Access::kWrite},
    {"mergeChunks",
     "Makes one chunk of neighbours on one shard.",
     {Action::kSplitChunk, Scope::kNamespace},
     Access::kWrite,
     kMergeChunksFields},
    {"mergeAllChunksOnShard",
     "Merges all of a collection's neighbouring chunks on a shard.",
     {Action::kSplitChunk, Scope::kNamespace},
     Access::kWrite,
     kMergeAllFields},
    {"clearJumboFlag",
     "Lets the balancer look at a chunk's size again.",
     {Action::kClearJumboFlag, Scope::kNamespace},
     Access::kWrite,
     kClearJumboFields},
    {"addShardToZone",
     "Adds a shard to a zone.",
     {Action::kEnableSharding, Scope::kCluster},
     Access::kWrite,
     kShardZoneFields},
    {"removeShardFromZone",
     "Takes a shard out of a zone.",
     {Action::kEnableSharding, Scope::kCluster},
     Access::kWrite,
     kShardZoneFields},
    {"updateZoneKeyRange",
     "Ties a range of shard keys to a zone, or frees it.",
     {Action::kEnableSharding, Scope::kCluster},
     Access::kWrite,
     kZoneRangeFields},
};

}  // namespace

void add_sharding_commands(CommandTable& table,
                           FunctionRef<ShardingHandler(const ShardingCommand&)> handler_for) {
  for (const ShardingCommand& row : kCommands) {
    table.add({row.name, row.help, row.privilege, row.access, row.fields, handler_for(row)});
  }
}

}  // namespace ostraca::cluster
