#pragma once

#include <optional>

#include "server/cluster/key_ranges.h"
#include "server/cluster/shard_key.h"

namespace ostraca::shard {

// What the config server has told this shard about a collection. It is data in the shard's log, so
// it changes at one time on all members. It outlives a drop, so that late messages can be refused.
struct Placement {
  // The config server's time when this shard's part last changed. Only ever rises.
  ClusterTime version;
  std::optional<cluster::ShardKey> key;  // Empty if the collection is not sharded.
  // It is not sharded, yet has a place of its own: `owned` is everything on that shard.
  bool unsplittable = false;
  cluster::KeyRanges owned;
  // The owner is about to change, and routed reads and writes wait to learn how.
  bool frozen = false;
  // Narrows the freeze of a move: reads go on, as do plain writes of one document outside this
  // range. The recipient is told only after this shard, so no read here misses one of its writes.
  std::optional<cluster::KeyRange> leaving;
  // Some stored documents may lie outside `owned`. While false, reads skip the check.
  bool has_orphans = false;
  // A range is being copied in, so the documents outside `owned` are not all to be deleted.
  bool receiving = false;

  Document encode() const;
  static Placement decode(DocumentView stored);
};

// Likewise for a database.
struct DatabasePlacement {
  ClusterTime version;
  bool primary = false;   // This shard holds its unsharded collections; false after a drop.
  bool dropping = false;  // It was the primary shard, and has yet to finish the drop.

  Document encode() const;
  static DatabasePlacement decode(DocumentView stored);
};

}  // namespace ostraca::shard
