#pragma once

#include <optional>

#include "shard/migration/copier.h"
#include "shard/migration/placements.h"

namespace ostraca::shard {

// The donor's side of one move. Each round takes the recipient from one snapshot of the range to
// the next, and the last round's snapshot is taken with the range frozen. One task at a time
// uses it; after it throws, only destroy it.
class Transfer {
 public:
  Transfer(Engine& engine, const PullRange& first);

  ClusterTime fence() const { return next_.fence; }
  bool expects(const PullRange& request) const {
    return request.fence == next_.fence && request.batch == next_.batch;
  }
  bool finished() const { return frozen_ && copier_.round_over(); }
  void require_same_term() const { copier_.require_same_term(); }

  // The encoded PullRange::Reply.
  Document next_batch(Stamp& last_write);

 private:
  void begin_round(Stamp& last_write);

  Engine& engine_;
  PullRange next_;
  CatalogEntry entry_;  // As it was at the start.
  Copier copier_;

  int round_ = 0;
  std::optional<Lull> lull_;
  bool frozen_ = false;
};

}  // namespace ostraca::shard
