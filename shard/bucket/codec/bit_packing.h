#pragma once

#include <cstdint>
#include <span>

#include "shard/bucket/codec/stream.h"

// Packs small numbers in blocks. Each block has the width that suits most of its numbers, and the
// high bits of the others follow as patches, so an outlier costs only itself.
namespace ostraca::shard::codec {

void pack(std::span<const std::uint64_t> numbers, Buffer& out);
void unpack(Reader& in, std::span<std::uint64_t> numbers);

// About what these take as one block.
std::size_t packed_bits(std::span<const std::uint64_t> numbers);

}  // namespace ostraca::shard::codec
