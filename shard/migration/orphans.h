#pragma once

#include "server/net/sync.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Deletes the documents that a shard holds but does not own. The deletes are versioned like any
// other, so cursors that were opened before a handover still see the range. Thread-safe.
class OrphanCleaner {
 public:
  explicit OrphanCleaner(Engine& engine) : engine_(engine) {}

  // Returns once the collection has no orphans, or is receiving a range, which it starts to do only
  // when it has none.
  void clean(const Namespace& name, Stamp& last_write);

  // The primary duty: cleans every collection, and again after each wake().
  void run();
  void wake() { wanted_.set(); }

 private:
  bool clean_all();

  Engine& engine_;
  net::Mutex cleaning_;  // One collection at a time, to leave room for the clients' writes.
  net::Event wanted_;
};

}  // namespace ostraca::shard
