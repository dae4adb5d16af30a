#pragma once

#include <memory>
#include <optional>

#include "server/cluster/key_ranges.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// A rollup counts all that its collection stores, so a handover changes none of its rows. While a
// range is arriving or has yet to be deleted, a read adds slots of its own that take it out again.
struct OrphanOverlay {
  std::shared_ptr<const Overlay> rows;
  std::int64_t documents = 0;
};

// For those groups of a sharded collection's rollup. Empty if it would take more than that memory.
std::optional<OrphanOverlay> overlay_orphans(const ReadView& view, const Rollup& rollup,
                                             const cluster::KeyRanges& groups,
                                             std::size_t budget_bytes);

}  // namespace ostraca::shard
