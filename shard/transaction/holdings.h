#pragma once

#include <atomic>
#include <list>
#include <vector>

#include "shard/transaction/lock_table.h"
#include "shard/transaction/multi_write_gate.h"

namespace ostraca::shard {

// What a transaction keeps from others until it is decided. Destroying it lets go.
struct Holdings {
  explicit Holdings(LockTable& table) : table(table) {}
  ~Holdings() { table.unlock(locks, this); }
  Holdings(const Holdings&) = delete;
  Holdings& operator=(const Holdings&) = delete;

  LockTable::Holder holder() const { return {.writer = this, .open = &open}; }

  LockTable& table;
  std::vector<LockId> locks;
  // One for each collection that it writes, so that the collection's indexes and owner stay.
  std::list<MultiWriteGate::Pass> passes;
  std::atomic<bool> open = true;  // False once it has begun to commit.
};

}  // namespace ostraca::shard
