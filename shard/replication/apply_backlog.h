#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "shard/replication/entry.h"

namespace ostraca::replication {

// Weighs the entries that have been stored and not yet applied.
class ApplyBacklog {
 public:
  // They replace any at or above the first of them.
  void add(std::span<const Entry> stored) {
    for (; !writes_.empty() && writes_.back().last >= stored.front().index; writes_.pop_back()) {
      bytes_ -= writes_.back().bytes;
    }
    Write& write = writes_.emplace_back(Write{.last = stored.back().index});
    for (const Entry& entry : stored) write.bytes += entry.weight();
    bytes_ += write.bytes;
  }

  std::uint64_t bytes_above(Index applied) {
    for (; !writes_.empty() && writes_.front().last <= applied; writes_.pop_front()) {
      bytes_ -= writes_.front().bytes;
    }
    return bytes_;
  }

 private:
  struct Write {
    Index last = 0;
    std::uint64_t bytes = 0;
  };

  std::deque<Write> writes_;
  std::uint64_t bytes_ = 0;
};

}  // namespace ostraca::replication
