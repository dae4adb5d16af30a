#pragma once

#include <span>

#include "proto/arena.h"
#include "shard/bucket/codec/stream.h"

// A driver's ObjectId is a time in seconds, a constant of its process, and a counter. Each part is
// a column of integers, and the counters are grouped by process, where they advance evenly.
namespace ostraca::shard::codec {

// There is at least one.
void put_object_ids(std::span<const Value> ids, Buffer& out);
void get_object_ids(Reader& in, std::span<Value> ids, Arena& arena);

}  // namespace ostraca::shard::codec
