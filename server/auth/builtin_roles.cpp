#include "server/auth/builtin_roles.h"

#include <algorithm>

namespace ostraca::auth {
namespace {

using enum Action;

constexpr Resource kCluster = Resource::cluster();
constexpr Resource kAnything{Resource::Kind::kAnything};
constexpr Resource kAnyDatabase = Resource::any_database();
constexpr Resource kAnyBuckets{Resource::Kind::kBuckets};
constexpr Resource kConfig = Resource::of("config");
constexpr Resource kLocal = Resource::of("local");
constexpr Resource kAnyUsers = Resource::of("", "system.users");
constexpr Resource kAnyScripts = Resource::of("", "system.js");
constexpr Resource kAnyProfile = Resource::of("", "system.profile");
constexpr Resource kUsers = Resource::of("admin", "system.users");
constexpr Resource kRoles = Resource::of("admin", "system.roles");
constexpr Resource kVersion = Resource::of("admin", "system.version");

ActionSet operator+(ActionSet some, const ActionSet& more) {
  some.add(more);
  return some;
}

ActionSet reading() {
  return {kChangeStream,
          kCollStats,
          kDbHash,
          kDbStats,
          kFind,
          kKillCursors,
          kListCollections,
          kListIndexes,
          kListSearchIndexes,
          kPlanCacheRead,
          kPerformRawDataOperations};
}

ActionSet defining() {
  return {kConvertToCapped,     kCreateCollection,  kCreateIndex,
          kCreateSearchIndexes, kDropCollection,    kDropIndex,
          kDropSearchIndex,     kUpdateSearchIndex, kRenameCollectionSameDB};
}

ActionSet sharding() {
  return {kAnalyzeShardKey,   kEnableSharding,    kMoveCollection,   kRefineCollectionShardKey,
          kReshardCollection, kRewriteCollection, kUnshardCollection};
}

// Here and below, an empty database stands for any.
void grant_on_data(PrivilegeSet& out, std::string_view database, const ActionSet& actions) {
  out.add(Resource::of(database), actions);
  out.add(Resource::of(database, "system.js"), actions);
  if (database.empty()) out.add(kAnyBuckets, actions);
}

void grant_on_each(PrivilegeSet& out, std::initializer_list<Resource> resources,
                   const ActionSet& actions) {
  for (const Resource& resource : resources) out.add(resource, actions);
}

void read(PrivilegeSet& out, std::string_view database) { grant_on_data(out, database, reading()); }

void read_write(PrivilegeSet& out, std::string_view database) {
  const ActionSet writing{kInsert, kRemove, kUpdate, kCleanupStructuredEncryptionData,
                          kCompactStructuredEncryptionData};
  grant_on_data(out, database, reading() + writing + defining());
}

void db_admin(PrivilegeSet& out, std::string_view database) {
  const ActionSet upkeep{kAnalyze,
                         kBypassDocumentValidation,
                         kCollMod,
                         kCollStats,
                         kCompact,
                         kConfigureQueryAnalyzer,
                         kDbStats,
                         kDropDatabase,
                         kEnableProfiler,
                         kListCollections,
                         kListIndexes,
                         kListSearchIndexes,
                         kPlanCacheIndexFilter,
                         kPlanCacheRead,
                         kPlanCacheWrite,
                         kPerformRawDataOperations,
                         kReIndex,
                         kStorageDetails,
                         kValidate};
  out.add(Resource::of(database), upkeep + defining());
  out.add(Resource::of(database, "system.profile"),
          reading() + ActionSet{kConvertToCapped, kCreateCollection, kDropCollection});
  if (database.empty()) out.add(kAnyBuckets, upkeep + defining());
}

void user_admin(PrivilegeSet& out, std::string_view database) {
  out.add(Resource::of(database),
          {kChangeCustomData, kChangePassword, kCreateRole, kCreateUser, kDropRole, kDropUser,
           kGrantRole, kRevokeRole, kSetAuthenticationRestriction, kViewRole, kViewUser});
}

void db_owner(PrivilegeSet& out, std::string_view database) {
  for (const auto part : {read_write, db_admin, user_admin}) part(out, database);
}

// MongoDB's covers every database wherever it is granted, which lets the user administrator of one
// database reshard all others. Here only admin's does.
void enable_sharding(PrivilegeSet& out, std::string_view database) {
  if (database != kAdminDatabase) return out.add(Resource::of(database), sharding());
  out.add(kAnyDatabase, sharding());
  out.add(kCluster, {kEnableSharding});
}

template <auto kRole>
void on_any_database(PrivilegeSet& out, std::string_view) {
  kRole(out, "");
  out.add(kCluster, {kListDatabases});
}

void user_admin_any_database(PrivilegeSet& out, std::string_view) {
  for (const char* database : {"", "config", "local"}) user_admin(out, database);
  out.add(kAnyDatabase, {kListCachedAndActiveUsers});
  out.add(kCluster, {kAuthSchemaUpgrade, kInvalidateUserCache, kListDatabases, kViewUser});
  grant_on_each(out, {kAnyUsers, kUsers, kRoles, kVersion}, reading());
  grant_on_each(out, {kUsers, kRoles}, {kCreateIndex, kDropIndex});
}

void cluster_monitor(PrivilegeSet& out, std::string_view) {
  out.add(kCluster, {kAllCollectionStats,
                     kConnPoolStats,
                     kGetCmdLineOpts,
                     kGetDefaultRWConcern,
                     kGetLog,
                     kGetParameter,
                     kGetShardMap,
                     kHostInfo,
                     kInprog,
                     kListClusterCatalog,
                     kListDatabases,
                     kListSampledQueries,
                     kListSessions,
                     kListShards,
                     kNetstat,
                     kQueryStatsRead,
                     kQueryStatsReadTransformed,
                     kReplSetGetConfig,
                     kReplSetGetStatus,
                     kServerStatus,
                     kShardedDataDistribution,
                     kShardingState,
                     kTop,
                     kUseUUID});
  read(out, "config");
  read(out, "local");
  grant_on_each(
      out, {kAnyDatabase, kAnyBuckets, kConfig, kLocal, Resource::of("config", "system.sessions")},
      {kCollStats, kDbStats, kGetDatabaseVersion, kGetShardVersion, kIndexStats});
  out.add(kAnyProfile, {kFind});
}

void cluster_manager(PrivilegeSet& out, std::string_view) {
  out.add(kCluster, {kAddShard,
                     kAppendOplogNote,
                     kApplicationMessage,
                     kCheckMetadataConsistency,
                     kCleanupOrphaned,
                     kEnableSharding,
                     kFlushRouterConfig,
                     kGetClusterParameter,
                     kGetDefaultRWConcern,
                     kListSessions,
                     kListShards,
                     kQuerySettings,
                     kRemoveShard,
                     kReplSetConfigure,
                     kReplSetGetConfig,
                     kReplSetGetStatus,
                     kReplSetStateChange,
                     kResync,
                     kSetClusterParameter,
                     kSetDefaultRWConcern,
                     kSetFeatureCompatibilityVersion,
                     kTransitionFromDedicatedConfigServer,
                     kTransitionToDedicatedConfigServer});
  const ActionSet moving{kClearJumboFlag, kConfigureQueryAnalyzer, kMoveChunk, kSplitChunk,
                         kSplitVector};
  grant_on_each(out, {kAnyDatabase, kAnyBuckets, kConfig, kLocal}, sharding() + moving);
  grant_on_each(out, {kConfig, kLocal}, {kInsert, kRemove, kUpdate});
  read(out, "config");
}

void host_manager(PrivilegeSet& out, std::string_view) {
  out.add(kCluster, {kApplicationMessage, kAuditConfigure, kCompact, kConnPoolSync,
                     kDropConnections, kFlushRouterConfig, kFsync, kInvalidateUserCache,
                     kKillAnyCursor, kKillAnySession, kKillop, kLogRotate, kReplSetResizeOplog,
                     kResync, kRotateCertificates, kSetParameter, kShutdown, kTouch, kUnlock});
  out.add(kAnyDatabase, {kKillCursors});
}

void cluster_admin(PrivilegeSet& out, std::string_view database) {
  for (const auto part : {cluster_monitor, cluster_manager, host_manager}) part(out, database);
  out.add(kAnyDatabase, {kDropDatabase});
}

void backup(PrivilegeSet& out, std::string_view) {
  out.add(kAnything, {kCollStats, kListCollections, kListIndexes, kListSearchIndexes});
  out.add(kCluster, {kAppendOplogNote, kGetParameter, kListDatabases, kServerStatus,
                     kSetUserWriteBlockMode, kUseUUID});
  grant_on_each(out,
                {kAnyDatabase, kAnyBuckets, kConfig, kLocal, kAnyScripts, kAnyUsers, kAnyProfile,
                 kRoles, kVersion},
                {kFind, kPerformRawDataOperations});
  out.add(Resource::of("config", "settings"), {kFind, kInsert, kUpdate});
}

void restore(PrivilegeSet& out, std::string_view) {
  out.add(kAnything, {kListCollections});
  out.add(kCluster, {kApplyOps, kBypassWriteBlockingMode, kForceUUID, kGetParameter,
                     kSetUserWriteBlockMode, kUseUUID});
  grant_on_each(out, {kAnyDatabase, kAnyBuckets, kConfig, kLocal, kAnyScripts, kAnyUsers, kVersion},
                {kBypassDocumentValidation, kCollMod, kConvertToCapped, kCreateCollection,
                 kCreateIndex, kCreateSearchIndexes, kDropCollection, kInsert,
                 kPerformRawDataOperations, kUpdateSearchIndex});
  user_admin(out, "");
  grant_on_each(out,
                {kVersion, Resource::of("admin", "tempusers"), Resource::of("admin", "temproles")},
                {kFind});
  out.add(kAnyUsers, {kFind, kRemove, kUpdate});
  out.add(kRoles, {kCreateIndex});
  out.add(Resource::of("", "system.views"), {kDropCollection});
}

void direct_shard_operations(PrivilegeSet& out, std::string_view) {
  out.add(kCluster, {kIssueDirectShardOperations});
}

void root(PrivilegeSet& out, std::string_view database) {
  for (const auto part :
       {on_any_database<read_write>, on_any_database<db_admin>, user_admin_any_database,
        cluster_admin, backup, restore, direct_shard_operations}) {
    part(out, database);
  }
  for (const char* internal : {"config", "local"}) {
    read_write(out, internal);
    db_admin(out, internal);
  }
  out.add(kAnything, {kValidate});
  out.add(kCluster, {kBypassDefaultMaxTimeMS});
}

void everything(PrivilegeSet& out, std::string_view) { out.add(kAnything, {kAnyAction}); }

struct BuiltinRole {
  std::string_view name;
  void (*grant)(PrivilegeSet& out, std::string_view database);
  bool in_every_database = false;

  bool is_in(std::string_view database) const {
    return database == kAdminDatabase || (in_every_database && database != kExternalDatabase);
  }
};

constexpr BuiltinRole kBuiltinRoles[] = {
    {"read", read, true},
    {"readWrite", read_write, true},
    {"dbAdmin", db_admin, true},
    {"userAdmin", user_admin, true},
    {"dbOwner", db_owner, true},
    {"enableSharding", enable_sharding, true},
    {"readAnyDatabase", on_any_database<read>},
    {"readWriteAnyDatabase", on_any_database<read_write>},
    {"dbAdminAnyDatabase", on_any_database<db_admin>},
    {"userAdminAnyDatabase", user_admin_any_database},
    {"clusterMonitor", cluster_monitor},
    {"clusterManager", cluster_manager},
    {"hostManager", host_manager},
    {"clusterAdmin", cluster_admin},
    {"backup", backup},
    {"restore", restore},
    {"directShardOperations", direct_shard_operations},
    {"root", root},
    {"__system", everything},
};

const BuiltinRole* find_builtin(const Name& role) {
  const auto* found = std::ranges::find(kBuiltinRoles, role.name, &BuiltinRole::name);
  return found != std::end(kBuiltinRoles) && found->is_in(role.database) ? found : nullptr;
}

}  // namespace

bool is_builtin(const Name& role) { return find_builtin(role) != nullptr; }

PrivilegeSet builtin_privileges(const Name& role) {
  PrivilegeSet privileges;
  find_builtin(role)->grant(privileges, role.database);
  return privileges;
}

std::vector<Name> builtin_roles_of(std::string_view database) {
  std::vector<Name> roles;
  for (const BuiltinRole& role : kBuiltinRoles) {
    if (role.is_in(database)) roles.push_back({std::string(database), std::string(role.name)});
  }
  return roles;
}

}  // namespace ostraca::auth
