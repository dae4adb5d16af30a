#pragma once

#include <cstdint>

// What a role may grant, by MongoDB's names. Some guard nothing here, but roles may name them.
// clang-format off
#define OSTRACA_ACTIONS(X) \
  X(AddShard, "addShard", Manage) \
  X(AllCollectionStats, "allCollectionStats", Manage) \
  X(Analyze, "analyze", Manage) \
  X(AnalyzeShardKey, "analyzeShardKey", Inspect) \
  X(AnyAction, "anyAction", Manage) \
  X(AppendOplogNote, "appendOplogNote", Manage) \
  X(ApplicationMessage, "applicationMessage", Manage) \
  X(ApplyOps, "applyOps", Manage) \
  X(AuditConfigure, "auditConfigure", Manage) \
  X(AuthSchemaUpgrade, "authSchemaUpgrade", Manage) \
  X(BypassDefaultMaxTimeMS, "bypassDefaultMaxTimeMS", Manage) \
  X(BypassDocumentValidation, "bypassDocumentValidation", Manage) \
  X(BypassWriteBlockingMode, "bypassWriteBlockingMode", Manage) \
  X(ChangeCustomData, "changeCustomData", Manage) \
  X(ChangeOwnCustomData, "changeOwnCustomData", Manage) \
  X(ChangeOwnPassword, "changeOwnPassword", Manage) \
  X(ChangePassword, "changePassword", Manage) \
  X(ChangeStream, "changeStream", Read) \
  X(CheckFreeMonitoringStatus, "checkFreeMonitoringStatus", Manage) \
  X(CheckMetadataConsistency, "checkMetadataConsistency", Inspect) \
  X(CleanupOrphaned, "cleanupOrphaned", Manage) \
  X(CleanupStructuredEncryptionData, "cleanupStructuredEncryptionData", Manage) \
  X(ClearJumboFlag, "clearJumboFlag", Manage) \
  X(CollMod, "collMod", Define) \
  X(CollStats, "collStats", Inspect) \
  X(Compact, "compact", Manage) \
  X(CompactStructuredEncryptionData, "compactStructuredEncryptionData", Manage) \
  X(ConfigureQueryAnalyzer, "configureQueryAnalyzer", Manage) \
  X(ConnPoolStats, "connPoolStats", Inspect) \
  X(ConnPoolSync, "connPoolSync", Manage) \
  X(ConvertToCapped, "convertToCapped", Define) \
  X(CpuProfiler, "cpuProfiler", Manage) \
  X(CreateCollection, "createCollection", Define) \
  X(CreateIndex, "createIndex", Define) \
  X(CreateRole, "createRole", Manage) \
  X(CreateSearchIndexes, "createSearchIndexes", Manage) \
  X(CreateUser, "createUser", Manage) \
  X(DbHash, "dbHash", Read) \
  X(DbStats, "dbStats", Inspect) \
  X(DropCollection, "dropCollection", Define) \
  X(DropConnections, "dropConnections", Manage) \
  X(DropDatabase, "dropDatabase", Define) \
  X(DropIndex, "dropIndex", Define) \
  X(DropRole, "dropRole", Manage) \
  X(DropSearchIndex, "dropSearchIndex", Manage) \
  X(DropUser, "dropUser", Manage) \
  X(EnableProfiler, "enableProfiler", Manage) \
  X(EnableSharding, "enableSharding", Manage) \
  X(Find, "find", Read) \
  X(FlushRouterConfig, "flushRouterConfig", Manage) \
  X(ForceUUID, "forceUUID", Manage) \
  X(Fsync, "fsync", Manage) \
  X(GetClusterParameter, "getClusterParameter", Inspect) \
  X(GetCmdLineOpts, "getCmdLineOpts", Inspect) \
  X(GetDatabaseVersion, "getDatabaseVersion", Inspect) \
  X(GetDefaultRWConcern, "getDefaultRWConcern", Inspect) \
  X(GetLog, "getLog", Inspect) \
  X(GetParameter, "getParameter", Inspect) \
  X(GetShardMap, "getShardMap", Inspect) \
  X(GetShardVersion, "getShardVersion", Inspect) \
  X(GrantRole, "grantRole", Manage) \
  X(HostInfo, "hostInfo", Inspect) \
  X(Impersonate, "impersonate", Manage) \
  X(IndexStats, "indexStats", Inspect) \
  X(Inprog, "inprog", Inspect) \
  X(Insert, "insert", Write) \
  X(Internal, "internal", Internal) \
  X(InvalidateUserCache, "invalidateUserCache", Manage) \
  X(IssueDirectShardOperations, "issueDirectShardOperations", Manage) \
  X(KillAnyCursor, "killAnyCursor", Manage) \
  X(KillAnySession, "killAnySession", Manage) \
  X(KillCursors, "killCursors", Manage) \
  X(Killop, "killop", Manage) \
  X(ListCachedAndActiveUsers, "listCachedAndActiveUsers", Manage) \
  X(ListClusterCatalog, "listClusterCatalog", Inspect) \
  X(ListCollections, "listCollections", Inspect) \
  X(ListDatabases, "listDatabases", Inspect) \
  X(ListIndexes, "listIndexes", Inspect) \
  X(ListSampledQueries, "listSampledQueries", Manage) \
  X(ListSearchIndexes, "listSearchIndexes", Manage) \
  X(ListSessions, "listSessions", Inspect) \
  X(ListShards, "listShards", Inspect) \
  X(LogRotate, "logRotate", Manage) \
  X(MoveChunk, "moveChunk", Manage) \
  X(MoveCollection, "moveCollection", Manage) \
  X(Netstat, "netstat", Manage) \
  X(OperationMetrics, "operationMetrics", Manage) \
  X(PerformRawDataOperations, "performRawDataOperations", Manage) \
  X(PlanCacheIndexFilter, "planCacheIndexFilter", Manage) \
  X(PlanCacheRead, "planCacheRead", Inspect) \
  X(PlanCacheWrite, "planCacheWrite", Manage) \
  X(QuerySettings, "querySettings", Manage) \
  X(QueryStatsRead, "queryStatsRead", Manage) \
  X(QueryStatsReadTransformed, "queryStatsReadTransformed", Manage) \
  X(RefineCollectionShardKey, "refineCollectionShardKey", Manage) \
  X(ReIndex, "reIndex", Define) \
  X(Remove, "remove", Write) \
  X(RemoveShard, "removeShard", Manage) \
  X(RenameCollectionSameDB, "renameCollectionSameDB", Define) \
  X(ReplSetConfigure, "replSetConfigure", Manage) \
  X(ReplSetGetConfig, "replSetGetConfig", Inspect) \
  X(ReplSetGetStatus, "replSetGetStatus", Inspect) \
  X(ReplSetHeartbeat, "replSetHeartbeat", Manage) \
  X(ReplSetResizeOplog, "replSetResizeOplog", Manage) \
  X(ReplSetStateChange, "replSetStateChange", Manage) \
  X(ReshardCollection, "reshardCollection", Manage) \
  X(Resync, "resync", Manage) \
  X(RevokeRole, "revokeRole", Manage) \
  X(RewriteCollection, "rewriteCollection", Manage) \
  X(RotateCertificates, "rotateCertificates", Manage) \
  X(ServerStatus, "serverStatus", Inspect) \
  X(SetAuthenticationRestriction, "setAuthenticationRestriction", Manage) \
  X(SetClusterParameter, "setClusterParameter", Manage) \
  X(SetDefaultRWConcern, "setDefaultRWConcern", Manage) \
  X(SetFeatureCompatibilityVersion, "setFeatureCompatibilityVersion", Manage) \
  X(SetFreeMonitoring, "setFreeMonitoring", Manage) \
  X(SetParameter, "setParameter", Manage) \
  X(SetUserWriteBlockMode, "setUserWriteBlockMode", Manage) \
  X(ShardedDataDistribution, "shardedDataDistribution", Inspect) \
  X(ShardingState, "shardingState", Inspect) \
  X(Shutdown, "shutdown", Manage) \
  X(SplitChunk, "splitChunk", Manage) \
  X(SplitVector, "splitVector", Manage) \
  X(StorageDetails, "storageDetails", Manage) \
  X(Top, "top", Inspect) \
  X(Touch, "touch", Manage) \
  X(TransitionFromDedicatedConfigServer, "transitionFromDedicatedConfigServer", Manage) \
  X(TransitionToDedicatedConfigServer, "transitionToDedicatedConfigServer", Manage) \
  X(Unlock, "unlock", Manage) \
  X(UnshardCollection, "unshardCollection", Manage) \
  X(Update, "update", Write) \
  X(UpdateSearchIndex, "updateSearchIndex", Manage) \
  X(UseUUID, "useUUID", Manage) \
  X(Validate, "validate", Inspect) \
  X(ViewRole, "viewRole", Inspect) \
  X(ViewUser, "viewUser", Inspect)
// clang-format on

namespace ostraca {

enum class Action : std::uint8_t {
#define OSTRACA_ENUMERATOR(name, text, purpose) k##name,
  OSTRACA_ACTIONS(OSTRACA_ENUMERATOR)
#undef OSTRACA_ENUMERATOR
  // No role grants these two.
  kConnect,  // Open to anyone: the handshake.
  kAnyUser,  // Open to whoever has logged in.
};

// The class of commands that an action stands for.
enum class Purpose : std::uint8_t {
  kConnect,  // Handshakes, logins and sessions.
  kRead,
  kWrite,
  kInspect,  // Lists and statistics.
  kDefine,   // Creating and dropping.
  kManage,   // Replica sets, sharding, users and the process.
  kInternal  // Between nodes, whatever a role says; the command's name starts with an underscore.
};

constexpr Purpose purpose_of(Action action) {
#define OSTRACA_PURPOSE(name, text, purpose) Purpose::k##purpose,
  constexpr Purpose kPurposes[] = {OSTRACA_ACTIONS(OSTRACA_PURPOSE) Purpose::kConnect,
                                   Purpose::kConnect};
#undef OSTRACA_PURPOSE
  return kPurposes[static_cast<std::uint8_t>(action)];
}

}  // namespace ostraca
