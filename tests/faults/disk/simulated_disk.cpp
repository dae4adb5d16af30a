#include "tests/faults/disk/simulated_disk.h"

#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <utility>

#include "tests/faults/disk/ledger.h"
#include "tests/faults/disk/power_loss.h"

namespace ostraca::test {
namespace {

namespace fs = std::filesystem;
using disk::Fault;

constexpr std::string_view kSetAside = "/damaged-";

void arm(disk::Control& control, Fault fault, int count, std::string_view name) {
  control.countdown = 0;
  control.fault = fault;
  control.fault_name = {};
  name.copy(control.fault_name.data(), control.fault_name.size() - 1);
  control.countdown = count;
}

// A running server may remove files and folders meanwhile.
std::vector<std::string> find_files(const std::string& folder, std::string_view name) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    const std::string path = at->path();
    if (at->is_regular_file(error) && path.find(name, folder.size()) != std::string::npos &&
        path.find(kSetAside, folder.size()) == std::string::npos) {
      paths.push_back(path);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

using Harm = void (*)(std::string& bytes, std::mt19937_64& random);

void flip(std::string& bytes, std::mt19937_64& random) {
  char& byte = bytes[random() % bytes.size()];
  byte = static_cast<char>(byte ^ 1 << random() % 8);
}

void scramble(std::string& bytes, std::mt19937_64& random) {
  for (char& byte : bytes) byte = static_cast<char>(random());
}

bool harm_sector(const std::string& path, Harm harm, std::mt19937_64& random) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  std::vector<std::pair<std::uint64_t, std::size_t>> used;  // Of each sector, its start and length.
  std::string sector(disk::kSectorBytes, '\0');
  for (std::uint64_t start = 0; file; start += sector.size()) {
    file.read(sector.data(), std::ssize(sector));
    const std::string_view bytes(sector.data(), static_cast<std::size_t>(file.gcount()));
    const std::size_t last = bytes.find_last_not_of('\0');
    if (last != std::string_view::npos) used.emplace_back(start, last + 1);
  }
  if (used.empty()) return false;
  const auto [start, length] = used[random() % used.size()];
  const auto offset = static_cast<std::streamoff>(start);
  sector.resize(length);
  file.clear();
  file.seekg(offset).read(sector.data(), std::ssize(sector));
  harm(sector, random);
  return file.seekp(offset).write(sector.data(), std::ssize(sector)).flush().good();
}

std::string harm_file(std::vector<std::string> paths, Harm harm, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::ranges::shuffle(paths, random);
  for (const std::string& path : paths) {
    if (harm_sector(path, harm, random)) return path;
  }
  return {};
}

}  // namespace

SimulatedDisk::SimulatedDisk(std::string control_folder)
    : folder_(std::move(control_folder)), control_(disk::Ledger(folder_).map_control()) {}

SimulatedDisk::~SimulatedDisk() { ::munmap(control_, sizeof *control_); }

std::string SimulatedDisk::library() {
  return fs::read_symlink("/proc/self/exe").replace_filename("libostraca-disk.so");
}

std::vector<std::string> SimulatedDisk::environment() const {
  return {std::string(disk::kControlVariable) + "=" + folder_};
}

int SimulatedDisk::lose_power(std::uint64_t seed) {
  const int undone = undo_unsynced(disk::Ledger(folder_), control_->data_folder.data(), seed);
  settle();
  return undone;
}

void SimulatedDisk::settle() { disk::Ledger(folder_).clear(); }

void SimulatedDisk::set_full(bool is_full) { control_->is_full = is_full; }

void SimulatedDisk::stall(std::chrono::milliseconds duration) {
  control_->stalled_until = disk::true_nanoseconds() + std::chrono::nanoseconds(duration).count();
}

void SimulatedDisk::ignore_syncs(bool ignores) { control_->ignores_syncs = ignores; }

void SimulatedDisk::fail_next_sync(std::string_view name) {
  arm(*control_, Fault::kFailSync, 1, name);
}

void SimulatedDisk::fail_next_write(std::string_view name) {
  arm(*control_, Fault::kFailWrite, 1, name);
}

void SimulatedDisk::fail_next_read(std::string_view name, int error) {
  control_->read_error = error;
  arm(*control_, Fault::kFailRead, 1, name);
}

void SimulatedDisk::kill_at(int count, std::string_view name) {
  arm(*control_, Fault::kKill, count, name);
}

bool SimulatedDisk::is_fault_pending() const { return control_->countdown > 0; }

void SimulatedDisk::cancel_fault() { control_->countdown = 0; }

std::string SimulatedDisk::flip_bit(std::uint64_t seed, std::string_view name) {
  return harm_file(find_files(control_->data_folder.data(), name), flip, seed);
}

std::string SimulatedDisk::scramble_sector(std::uint64_t seed, std::string_view name) {
  return harm_file(find_files(control_->data_folder.data(), name), scramble, seed);
}

}  // namespace ostraca::test
