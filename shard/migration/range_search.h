#pragma once

#include <cstdint>
#include <span>

#include "server/cluster/key_ranges.h"
#include "shard/planner/records.h"
#include "shard/transaction/engine.h"

// Finding the documents of a sharded collection by their shard keys. Each throws as
// require_shard_key_index() does.
namespace ostraca::shard {

// Calls `visit` with streams that together give each document in the ranges once.
void search_ranges(const ReadView& view, const Namespace& name, const cluster::KeyRanges& ranges,
                   FunctionRef<void(RecordStream)> visit);

// Visits the documents of the ranges with their sizes, each range in the order of the keys, until
// `visit` returns false. It blocks. In a time-series collection, a document with just the key's
// fields stands for several measurements, and has the size of them all.
void weigh_ranges(const ReadView& view, const Namespace& name, const cluster::KeyRanges& ranges,
                  Direction direction, FunctionRef<bool(DocumentView, std::int64_t)> visit);

}  // namespace ostraca::shard
