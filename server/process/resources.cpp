#include "server/process/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <memory>

#include "server/log.h"

// jemalloc's settings. By default it does not split a large free extent for small requests, so a
// query that refills a table after each spill would take new pages every time. And it keeps freed
// pages for ten seconds, which under heavy writes come to more than a small memory setting.
// But it keeps none of a block over 8 MB, so each full batch of a cursor would fault in new ones.
extern "C" {
const char* malloc_conf =
    "lg_extent_max_active_fit:20,dirty_decay_ms:100,oversize_threshold:33554432";
// Null in a program that has another allocator.
[[gnu::weak]] int mallctl(const char*, void*, std::size_t*, void*, std::size_t);
}

namespace ostraca {
namespace {

// Version 2 and version 1 of control groups, as a container sees them.
constexpr const char* kMemoryLimitFiles[] = {"/sys/fs/cgroup/memory.max",
                                             "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
constexpr std::uint64_t kMappingsPerStack = 2;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// With no limit the file is absent or says "max".
std::uint64_t read_limit(const char* path) {
  const File file(std::fopen(path, "re"), std::fclose);
  std::uint64_t limit = 0;
  return file && std::fscanf(file.get(), "%" SCNu64, &limit) == 1 ? limit : UINT64_MAX;
}

}  // namespace

std::uint64_t usable_memory_bytes() {
  auto bytes = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  for (const char* path : kMemoryLimitFiles) bytes = std::min(bytes, read_limit(path));
  return bytes;
}

std::uint64_t resident_bytes() {
  const File file(std::fopen("/proc/self/statm", "re"), std::fclose);
  std::uint64_t pages = 0;
  if (!file || std::fscanf(file.get(), "%*s %" SCNu64, &pages) != 1) return 0;
  return pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

void return_freed_memory() {
  constexpr const char* kPurgeAllArenas = "arena.4096.purge";
  if (mallctl != nullptr) mallctl(kPurgeAllArenas, nullptr, nullptr, nullptr, 0);
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// A fifth is left for the store, whose failure to open a file would stop the node.
std::size_t affordable_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  const std::uint64_t stacks = read_limit("/proc/sys/vm/max_map_count") / kMappingsPerStack;
  const std::uint64_t share = std::min<std::uint64_t>(files.rlim_max, stacks) / 5 * 4;
  return std::max(share, kConnectionsKeptForNodes + 1) - kConnectionsKeptForNodes;
}

void raise_open_files_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (::setrlimit(RLIMIT_NOFILE, &limit) != 0) log::warning("Cannot raise the open-files limit");
}

}  // namespace ostraca
