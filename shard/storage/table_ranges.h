#pragma once

#include <cstdint>
#include <string>

#include "shard/storage/snapshot.h"

namespace ostraca::shard {

bool is_empty(const Snapshot& snapshot, TableId table);

// Divides a table's keys into ranges, which hold about as many each if the keys are evenly spread.
class TableRanges {
 public:
  TableRanges(const Snapshot& snapshot, TableId table);

  // Where one of `count` ranges starts. Range `count` starts at the table's end.
  std::string start(std::size_t range, std::size_t count) const;

 private:
  TableId table_;
  std::string prefix_;  // Of all the keys.
  // The eight bytes after it, in the first key and in the last.
  std::uint64_t first_ = 0;
  std::uint64_t last_ = 0;
};

}  // namespace ostraca::shard
