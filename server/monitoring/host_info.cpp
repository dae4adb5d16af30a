#include "server/monitoring/host_info.h"

#include <gnu/libc-version.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "proto/error.h"
#include "server/process/files.h"
#include "server/process/resources.h"

namespace ostraca {
namespace {

constexpr int kAddressBits = sizeof(void*) * 8;

Value megabytes(std::int64_t bytes) { return Value::narrowest(bytes >> 20); }

// The rest of the file's first line that starts with `prefix`, without quotation marks.
std::string line_after(const std::string& path, std::string_view prefix = {}) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(prefix)) continue;
    std::erase(line, '"');
    return line.substr(prefix.size());
  }
  return {};
}

// How many different values the processors have for one fact of their topology.
int count_different(std::string_view fact) {
  std::set<std::string> values;
  for (long cpu = 0; cpu < ::sysconf(_SC_NPROCESSORS_ONLN); ++cpu) {
    values.insert(line_after(fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, fact)));
  }
  return static_cast<int>(values.size());
}

int count_numa_nodes() {
  int nodes = 1;
  while (path_exists(fmt::format("/sys/devices/system/node/node{}", nodes))) ++nodes;
  return nodes;
}

std::int64_t to_micros(const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; }

}  // namespace

Document describe_host(std::string_view host) {
  utsname kernel{};
  ::uname(&kernel);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  const std::int64_t page_bytes = ::sysconf(_SC_PAGESIZE);
  const std::int64_t pages = ::sysconf(_SC_PHYS_PAGES);
  const int numa_nodes = count_numa_nodes();

  Builder out;
  out.open_document("system").add("currentTime", Date::now()).add("hostname", host);
  out.add("cpuAddrSize", kAddressBits).add("memSizeMB", megabytes(pages * page_bytes));
  out.add("memLimitMB", megabytes(static_cast<std::int64_t>(usable_memory_bytes())));
  out.add("numCores", Value::narrowest(::sysconf(_SC_NPROCESSORS_ONLN)));
  out.add("numCoresAvailableToProcess", usable_cores());
  out.add("numPhysicalCores", count_different("thread_siblings_list"));
  out.add("numCpuSockets", count_different("physical_package_id"));
  out.add("cpuArch", std::string_view(kernel.machine));
  out.add("numaEnabled", numa_nodes > 1).add("numNumaNodes", numa_nodes).close();

  out.open_document("os").add("type", std::string_view(kernel.sysname));
  out.add("name", line_after("/etc/os-release", "NAME="));
  out.add("version", line_after("/etc/os-release", "VERSION_ID=")).close();

  out.open_document("extra").add("versionString", line_after("/proc/version"));
  out.add("libcVersion", gnu_get_libc_version());
  out.add("kernelVersion", std::string_view(kernel.release));
  out.add("cpuString", line_after("/proc/cpuinfo", "model name\t: "));
  out.add("pageSize", page_bytes).add("numPages", Value::narrowest(pages));
  out.add("maxOpenFiles", static_cast<int>(std::min<rlim_t>(files.rlim_cur, INT32_MAX)));
  return out.close().finish();
}

Document describe_memory() {
  std::int64_t virtual_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages;
  const std::int64_t page_bytes = ::sysconf(_SC_PAGESIZE);
  return {{"bits", kAddressBits},
          {"resident", megabytes(resident_pages * page_bytes)},
          {"virtual", megabytes(virtual_pages * page_bytes)},
          {"supported", true}};
}

Document describe_resource_use() {
  rusage use{};
  ::getrusage(RUSAGE_SELF, &use);
  return {{"user_time_us", to_micros(use.ru_utime)},
          {"system_time_us", to_micros(use.ru_stime)},
          {"maximum_resident_set_kb", std::int64_t{use.ru_maxrss}},
          {"input_blocks", std::int64_t{use.ru_inblock}},
          {"output_blocks", std::int64_t{use.ru_oublock}},
          {"page_reclaims", std::int64_t{use.ru_minflt}},
          {"page_faults", std::int64_t{use.ru_majflt}},
          {"voluntary_context_switches", std::int64_t{use.ru_nvcsw}},
          {"involuntary_context_switches", std::int64_t{use.ru_nivcsw}}};
}

}  // namespace ostraca
