#include "tests/load/gauges.h"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace ostraca::test {
namespace {

namespace fs = std::filesystem;

constexpr double kDiskBlockBytes = 512;

double process_status(Server& server, std::string_view label) {
  std::ifstream status(fmt::format("/proc/{}/status", server.process().pid()));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) return std::stod(line.substr(label.size())) / kKibibyte;
  }
  fail(ErrorCode::kOperationFailed, "{} is not running", server.address());
}

fs::directory_iterator open_files(Server& server) {
  return fs::directory_iterator(fmt::format("/proc/{}/fd", server.process().pid()));
}

// Files come and go meanwhile, and those are left out.
double bytes_below(const fs::path& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0) return 0;
  double bytes = static_cast<double>(file.st_blocks) * kDiskBlockBytes;
  std::error_code not_a_folder;
  for (const auto& entry : fs::directory_iterator(path, not_a_folder)) bytes += bytes_below(entry);
  return bytes;
}

}  // namespace

double resident_memory(Server& server) { return process_status(server, "VmRSS:"); }

double peak_memory(Server& server) { return process_status(server, "VmHWM:"); }

double memory_beside_caches(Server& server) {
  const Document status = server.client().admin(Document{{"serverStatus", 1}});
  if (!status.has("storage")) return resident_memory(server);
  const DocumentView storage = status["storage"].as_document();
  const std::int64_t cached =
      storage["cacheBytes"].to_long() + storage["writeBufferBytes"].to_long();
  return resident_memory(server) - static_cast<double>(cached) / kMebibyte;
}

double descriptors(Server& server) {
  return static_cast<double>(std::ranges::distance(open_files(server)));
}

double passing_descriptors(Server& server) {
  const auto is_passing = [&server](const fs::directory_entry& descriptor) {
    std::error_code closed;
    const fs::path file = fs::read_symlink(descriptor, closed);
    return !file.string().starts_with(server.data_folder()) || !fs::exists(file, closed);
  };
  return static_cast<double>(std::ranges::count_if(open_files(server), is_passing));
}

double disk_space(Server& server) { return bytes_below(server.data_folder()) / kMebibyte; }

double cpu_seconds(std::span<Server* const> servers) {
  Seconds sum{};
  for (Server* server : servers) {
    clockid_t clock{};
    timespec used{};
    if (::clock_getcpuclockid(server->process().pid(), &clock) != 0 ||
        ::clock_gettime(clock, &used) != 0) {
      fail(ErrorCode::kOperationFailed, "{} is not running", server->address());
    }
    sum += std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
  }
  return sum.count();
}

double seconds_taken(FunctionRef<void()> work) {
  const Clock::time_point start = Clock::now();
  work();
  return Seconds(Clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  const auto place = static_cast<std::size_t>(share * static_cast<double>(values.size()));
  return values[std::min(place, values.size() - 1)];
}

}  // namespace ostraca::test
