#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// The place of a cursor that has been closed in the middle of its range.
class Bookmark {
 public:
  void close(std::unique_ptr<Cursor>& cursor) {
    if (cursor && cursor->valid()) key_ = cursor->key();
    cursor.reset();
  }

  // At the key after that place, or if there is none yet, at the first of the range.
  std::unique_ptr<Cursor> open(const Snapshot& snapshot, std::string_view lower,
                               std::string_view upper, Direction direction) const {
    if (key_.empty()) return snapshot.scan(lower, upper, direction);
    if (direction == Direction::kAscending) return snapshot.scan(key_ + '\0', upper, direction);
    return snapshot.scan(lower, key_, direction);
  }

 private:
  std::string key_;
};

}  // namespace ostraca::shard
