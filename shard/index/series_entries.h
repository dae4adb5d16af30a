#pragma once

#include <span>

#include "shard/transaction/writer.h"

// The index entries of a time-series collection, which lead to the heads in its directory
// (shard/catalog/time_series.h). A head's entries never change. All of this is for use in a step.
namespace ostraca::shard {

// In every index, or `only` in those. It throws for a value that cannot be indexed, and may replace
// the collection to mark an index multikey.
void put_series_entries(Writer& writer, const Namespace& name, const RecordId& id,
                        DocumentView head, std::span<const TableId> only = {});
void erase_series_entries(Writer& writer, const Collection& collection, const RecordId& id,
                          DocumentView head);

}  // namespace ostraca::shard
