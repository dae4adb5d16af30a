#pragma once

#include "shard/migration/messages.h"
#include "shard/transaction/engine.h"

// What the config primary asks a shard before it decides: the messages of the same names.
namespace ostraca::shard {

Definition definition_of(const Collection& collection);
bool has_unready_index(const Collection& collection);
// Returns whether an index supports the key. Throws if the indexes rule the key out.
bool check_indexes(const Collection& collection, const PrepareSharding& request);
// Of one that would.
Document key_index_spec(const Collection& collection, const PrepareSharding& request);
// Throws if the request has a `timeseries` that a collection with these options has not.
void require_time_series(DocumentView options, const PrepareSharding& request);

DescribeCollection::Reply describe_collection(Engine& engine, const DescribeCollection& request);
PrepareSharding::Reply prepare_sharding(Engine& engine, Stamp& last_write,
                                        const PrepareSharding& request);
FindMedian::Reply find_median(Engine& engine, const FindMedian& request);

}  // namespace ostraca::shard
