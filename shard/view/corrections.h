#pragma once

#include <cstdint>

#include "server/cluster/key_ranges.h"
#include "shard/index/rollup_changes.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// What a read of some groups adds to their stored tallies, as slots of its own. The arguments must
// outlive it.
class Corrections {
 public:
  Corrections(const ReadView& view, const Rollup& rollup, const cluster::KeyRanges& groups)
      : view_(view), rollup_(rollup), groups_(groups) {}

  // Also asks for the pages to be folded, in case the primary that wrote them is gone.
  void add_journal(RollupChores& chores);
  // A rollup counts all that its collection stores, so a handover changes none of its rows. This
  // takes out a range that is arriving or has yet to be deleted. False if that takes more memory.
  bool subtract_orphans(std::size_t budget_bytes);
  std::int64_t orphans() const { return orphans_; }

  Snapshot corrected() const;

 private:
  const ReadView& view_;
  const Rollup& rollup_;
  const cluster::KeyRanges& groups_;
  RollupChanges changes_;
  std::int64_t orphans_ = 0;
};

}  // namespace ostraca::shard
