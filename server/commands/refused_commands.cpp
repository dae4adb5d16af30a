#include "server/commands/refused_commands.h"

#include <algorithm>

#include "proto/error.h"

namespace ostraca {
namespace {

constexpr std::string_view kRefusedCommands[] = {
    // They need a separate search server.
    "createSearchIndexes", "dropSearchIndex", "listSearchIndexes", "updateSearchIndex",
    // Server-side JavaScript.
    "mapReduce", "mapreduce",
    // Encryption.
    "cleanupStructuredEncryptionData", "compactStructuredEncryptionData",
    "getQueryableEncryptionCountInfo",
    // They tune or inspect MongoDB's own planner.
    "analyze", "configureQueryAnalyzer", "planCacheClear", "planCacheClearFilters",
    "planCacheListFilters", "planCacheSetFilter", "removeQuerySettings", "setQuerySettings",
    // The same for its storage engine, oplog and internals.
    "appendOplogNote", "applyOps", "autoCompact", "connPoolStats", "getClusterParameter",
    "getDiagnosticData", "lockInfo", "setClusterParameter", "setFeatureCompatibilityVersion",
    "setIndexCommitQuorum"};

}  // namespace

void refuse_command(std::string_view name) {
  if (std::ranges::find(kRefusedCommands, name) != std::end(kRefusedCommands)) {
    unsupported(fmt::format("the command {}", name));
  }
  fail(ErrorCode::kCommandNotFound, "no such command: '{}'", name);
}

}  // namespace ostraca
