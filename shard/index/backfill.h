#pragma once

#include <span>

#include "proto/function_ref.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Indexes that are in the applied catalog, so that every write keeps them, but that lack the
// entries of older records.
struct Backfill {
  Engine& engine;
  const Namespace& name;
  std::span<const TableId> indexes;
  // The entry's collection. Throws if it no longer has the indexes.
  FunctionRef<const Collection&(const CatalogEntry&)> require_present;
};

// Writes the entries of the records up to `last`, on several worker threads, while other writes go
// on. They are applied when it returns. It may be repeated.
void fill_indexes(const Backfill& backfill, const RecordId& last);

}  // namespace ostraca::shard
