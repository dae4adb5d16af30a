#pragma once

#include "server/net/task.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// For upkeep that serves many collections in turn: waits a little for the prepared transactions
// that write the table, so that no later read of it in this snapshot has to. One whose coordinator
// is down may take any time, and then this throws Error(LockTimeout).
inline void outwait_prepared(const Snapshot& snapshot, TableId table) {
  constexpr std::chrono::milliseconds kPatience{250};
  if (!snapshot.has_undecided(table)) return;
  const net::TimeLimit limit(net::Clock::now() + kPatience, ErrorCode::kLockTimeout);
  snapshot.scan(table_prefix(table), table_end(table));
}

}  // namespace ostraca::shard
