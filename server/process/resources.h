#pragma once

#include <cstdint>

namespace ostraca {

inline constexpr double kBytesPerGigabyte = 1 << 30;

// The machine's memory, or the container's limit if that is lower.
std::uint64_t usable_memory_bytes();

int usable_cores();

// As far as the hard limit allows: each connection and each table file takes a descriptor.
void raise_open_files_limit();

}  // namespace ostraca
