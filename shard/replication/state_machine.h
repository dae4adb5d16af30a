#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "proto/scalars.h"

namespace ostraca::replication {

using Index = std::uint64_t;
using Term = std::uint64_t;

struct CommittedEntry {
  Index index = 0;
  // Whole proposals, concatenated in the order in which they were made. Empty for the entries
  // that replication makes for itself.
  std::string_view payload;
};

// What a replica set keeps the same on all its members.
// Threading: every call comes from the applier thread, except where noted.
class StateMachine {
 public:
  virtual ~StateMachine() = default;

  // Any thread. The state on disk covers the log up to here; after a start or an installed
  // checkpoint, apply() continues from the next index. Falls only if a forced reconfiguration
  // has discarded applied entries, and a checkpoint then replaces the state.
  virtual Index durable_index() const = 0;
  // Any thread. The time of the newest applied write.
  virtual ClusterTime applied_time() const = 0;

  // Consecutive entries, none left out.
  virtual void apply(std::span<const CommittedEntry> entries) = 0;
  // Starts to raise durable_index() to the last applied entry, without waiting for the disk.
  virtual void start_flush() = 0;

  // This member is primary in `term`, and has applied its own first entry.
  virtual void start_leading(Term term) = 0;
  // Comes promptly after the role is lost, and before any entry of a later term is applied.
  virtual void stop_leading() = 0;

  // Writes the applied state as immutable files in a new, flat folder. Returns the index that
  // durable_index() will give where that is installed.
  virtual Index create_checkpoint(const std::string& directory) = 0;
  // Replaces the whole state, atomically and durably, by moving in a copy of such a folder whose
  // files are already synced. The folder lies under the node's data folder.
  virtual void install_checkpoint(const std::string& directory) = 0;
};

}  // namespace ostraca::replication
