#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "shard/bucket/codec/stream.h"

// Packs small numbers in blocks. Each block has the width that suits most of its numbers, and the
// high bits of the others follow as patches, so an outlier costs only itself. Where numbers
// thin out evenly, as noise does, the high bits of all follow in unary instead: a Rice code.
namespace ostraca::shard::codec {

inline constexpr std::size_t kBlockSize = 128;

template <class T>
std::span<T> block_at(std::span<T> numbers, std::size_t first) {
  return numbers.subspan(first, std::min(kBlockSize, numbers.size() - first));
}

void pack(std::span<const std::uint64_t> numbers, Buffer& out);
void unpack(Reader& in, std::span<std::uint64_t> numbers);

// About what these take as one block.
std::size_t packed_bits(std::span<const std::uint64_t> numbers);

}  // namespace ostraca::shard::codec
