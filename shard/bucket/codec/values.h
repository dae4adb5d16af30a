#pragma once

#include <span>

#include "proto/arena.h"
#include "shard/bucket/codec/stream.h"

// BSON values of any types: the type of each, and those of each type through its own codec.
namespace ostraca::shard::codec {

// There is at least one value, and none is missing.
void put_values(std::span<const Value> values, Buffer& out);
// The values refer to the reader's bytes or to the arena. Documents among them are validated.
void get_values(Reader& in, std::span<Value> values, Arena& arena);

}  // namespace ostraca::shard::codec
