#include "shard/bucket/codec/stream.h"

#include "proto/error.h"

namespace ostraca::shard::codec {

void fail_damaged() { fail(ErrorCode::kUnsupportedFormat, "a time-series bucket is damaged"); }

std::uint64_t Reader::finish_varint(std::uint64_t first) {
  std::uint64_t number = first & 0x7F;
  for (int shift = 7; shift < 64; shift += 7) {
    const std::uint64_t byte = get<std::uint8_t>();
    number |= (byte & 0x7F) << shift;
    if (byte < 0x80) return number;
  }
  fail_damaged();
}

}  // namespace ostraca::shard::codec
