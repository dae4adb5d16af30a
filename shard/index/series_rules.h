#pragma once

#include "shard/transaction/writer.h"

// What a time-series collection may be indexed and sharded by.
namespace ostraca::shard {

// A collection as a client asks for it. A time series starts with an index on its meta and time
// fields; a copy of one does not, since that index may have been dropped.
Collection new_user_collection(Writer& writer, const Namespace& name, DocumentView options,
                               Uuid uuid = Uuid::generate());

// Those of a new collection with this `timeseries` option alone, or with none if it is empty.
Document series_collection_options(DocumentView time_series);

// These accept anything for another kind of collection.
void check_series_index(const Collection& collection, const Index& index);
void check_series_shard_key(const Collection& collection, DocumentView pattern, bool unique);

}  // namespace ostraca::shard
