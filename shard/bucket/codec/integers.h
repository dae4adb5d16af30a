#pragma once

#include <cstdint>
#include <span>

#include "shard/bucket/codec/stream.h"

// The codec that the others are built on. It takes out a common divisor, and packs the numbers'
// distances from a line, their deltas, the deltas of those, or their places in a dictionary,
// whichever is smallest. A constant step costs a few bytes in all, and a long run next to nothing.
namespace ostraca::shard::codec {

// There is at least one number.
void put_integers(std::span<const std::int64_t> numbers, Buffer& out);
void get_integers(Reader& in, std::span<std::int64_t> numbers);
// Reads numbers that must be from 0 to limit - 1.
void get_indexes(Reader& in, std::size_t limit, std::span<std::int64_t> indexes);

}  // namespace ostraca::shard::codec
