#pragma once

#include <memory>

#include "server/query/needed_fields.h"

namespace ostraca::cluster {
class KeyRanges;
class ShardKey;
}  // namespace ostraca::cluster

namespace ostraca::shard {

// The documents that a request may see: all, or those whose shard key lies in some ranges.
// Immutable and cheap to copy.
class Ownership {
 public:
  Ownership() = default;  // All.
  Ownership(std::shared_ptr<const cluster::ShardKey> key,
            std::shared_ptr<const cluster::KeyRanges> ranges)
      : key_(std::move(key)), ranges_(std::move(ranges)) {}

  bool filters() const { return key_ != nullptr; }
  bool contains(DocumentView document) const { return !filters() || in_ranges(document); }
  void add_needed_fields(query::NeededFields& needed) const;

 private:
  bool in_ranges(DocumentView document) const;

  std::shared_ptr<const cluster::ShardKey> key_;
  std::shared_ptr<const cluster::KeyRanges> ranges_;
};

}  // namespace ostraca::shard
