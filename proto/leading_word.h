#pragma once

#include <cstdint>
#include <string_view>

#include "proto/bytes.h"

namespace ostraca {

// The first eight bytes, padded with zeros, as a number that orders as they do.
inline std::uint64_t leading_word(std::string_view bytes) {
  if (bytes.size() >= sizeof(std::uint64_t)) return big_endian(load<std::uint64_t>(bytes.data()));
  char padded[sizeof(std::uint64_t)] = {};
  bytes.copy(padded, sizeof padded);
  return big_endian(load<std::uint64_t>(padded));
}

}  // namespace ostraca
