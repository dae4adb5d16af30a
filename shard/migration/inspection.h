#pragma once

#include "shard/migration/messages.h"
#include "shard/transaction/engine.h"

// What the config primary asks a shard before it decides: the messages of the same names.
namespace ostraca::shard {

DescribeCollection::Reply describe_collection(Engine& engine, const DescribeCollection& request);
PrepareSharding::Reply prepare_sharding(Engine& engine, Stamp& last_write,
                                        const PrepareSharding& request);
FindMedian::Reply find_median(Engine& engine, const FindMedian& request);

}  // namespace ostraca::shard
