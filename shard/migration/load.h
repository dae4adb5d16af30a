#pragma once

#include "shard/migration/load_messages.h"
#include "shard/transaction/engine.h"

namespace ostraca::query {
class Filter;
}

// What a shard knows of its sizes and its heat.
namespace ostraca::shard {

// The messages of the same names.
ReportLoad::Reply report_load(Engine& engine, const ReportLoad& request);
MeasureRange::Reply measure_range(Engine& engine, const MeasureRange& request);

void sample_touch(const CatalogEntry& entry, DocumentView document);
void sample_touch(const CatalogEntry& entry, const query::Filter& filter);

// Counts a stored document that is changed, or the filter of a read. Inserts do not count: where
// keys rise, they would stay hot wherever they went.
template <class Touched>
void note_touch(const CatalogEntry& entry, const Touched& touched) {
  if (entry.sharded() && KeySampler::is_due()) sample_touch(entry, touched);
}

}  // namespace ostraca::shard
