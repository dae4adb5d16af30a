#pragma once

#include "server/process/data_folder.h"
#include "server/process/options.h"

namespace ostraca::shard {

inline constexpr const char* kStoreFolder = "store";
inline constexpr const char* kReplicationFolder = "replication";

// Takes the folder, acts on any damage that the last run noted, and watches for more. What the
// other members can replace is moved to a subfolder `damaged-N`, and never deleted. If they cannot,
// nothing is moved, and it throws Error(ChecksumMismatch) with the reason and the remedy.
DataFolder open_and_repair(const Options& options);

}  // namespace ostraca::shard
