#pragma once

#include <cstddef>
#include <cstdint>

namespace ostraca {

inline constexpr double kBytesPerGigabyte = 1 << 30;

// The machine's memory, or the container's limit if that is lower.
std::uint64_t usable_memory_bytes();

std::uint64_t resident_bytes();  // Of this process.
// Has the allocator give the system the pages that it keeps for reuse. It may take milliseconds.
void return_freed_memory();

int usable_cores();

// Beyond --maxConns.
inline constexpr std::size_t kConnectionsKeptForNodes = 128;

// How many clients the limits on open files and on memory mappings leave room for.
std::size_t affordable_connections();

// As far as the hard limit allows: each connection and each table file takes a descriptor.
void raise_open_files_limit();

}  // namespace ostraca
