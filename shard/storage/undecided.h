#pragma once

#include <optional>

#include "server/net/sync.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// Changes that may yet be committed at a time that is already being read: a prepared transaction,
// as snapshots see it. Thread-safe once its two fields are set.
class Undecided {
 public:
  // The time of the commit, or empty for an abort. Suspends until that is known.
  std::optional<ClusterTime> wait() const;
  // After a commit's changes have been published.
  void decide(std::optional<ClusterTime> commit_time);
  // This member has replaced its state, and will never learn the decision here. wait() then throws
  // Error(InterruptedDueToReplStateChange).
  void abandon();

  ClusterTime prepared_at;  // The commit time lies above it.
  Overlay changes;

 private:
  mutable net::Event known_;
  std::optional<ClusterTime> commit_time_;
  bool abandoned_ = false;
};

}  // namespace ostraca::shard
