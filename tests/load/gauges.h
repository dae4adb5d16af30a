#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "tests/support/server.h"

// What a running server takes from the machine. Sizes are in MiB.
namespace ostraca::test {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline constexpr int kKibibyte = 1 << 10;
inline constexpr int kMebibyte = 1 << 20;

double resident_memory(Server& server);
double peak_memory(Server& server);  // The kernel's own mark, so no spike is missed.
// Resident, less the cache and the write buffers, which fill up by design. A leak shows here first.
double memory_beside_caches(Server& server);
double descriptors(Server& server);
// Those but the ones of files in the data folder, whose number follows the size of the data.
double passing_descriptors(Server& server);
double disk_space(Server& server);
double cpu_seconds(std::span<Server* const> servers);

double seconds_taken(FunctionRef<void()> work);
// The value that this share of the others lies below. Zero if there are none.
double quantile(std::vector<double> values, double share);

}  // namespace ostraca::test
