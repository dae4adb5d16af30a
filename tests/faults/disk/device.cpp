#include "tests/faults/disk/device.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <utility>

// It makes raw system calls on the data folder, since the library's would lead back here.
namespace ostraca::test::disk {
namespace {

using Pages = Ledger::Pages;

// A fast disk's. No real sync is made, and a kill must be able to fall between a write and its
// sync.
constexpr useconds_t kSyncMicros = 150;
constexpr useconds_t kStallStepMicros = 2000;

int fail_with(int error) {
  errno = error;
  return -1;
}

std::uint64_t round_up_to_page(std::uint64_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

std::optional<struct stat> inspect(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

struct stat inspect(int descriptor) {
  struct stat status{};
  ::fstat(descriptor, &status);
  return status;
}

std::string read_descriptor_link(int descriptor) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
}

EntryChange::Place place_of(const std::filesystem::path& path) {
  EntryChange::Place place;
  if (const auto folder = inspect(path.parent_path())) place.folder = folder->st_ino;
  path.filename().string().copy(place.name.data(), place.name.size() - 1);
  return place;
}

int real_rename(const std::string& from, const std::string& to) {
  return static_cast<int>(::syscall(SYS_renameat, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str()));
}

int real_link(const std::string& from, const std::string& to) {
  return static_cast<int>(::syscall(SYS_linkat, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), 0));
}

}  // namespace

Device::Device(const std::string& control_folder, std::string data_folder)
    : ledger_(control_folder),
      control_(*ledger_.map_control()),
      data_folder_(std::move(data_folder)) {
  data_folder_.copy(control_.data_folder.data(), control_.data_folder.size() - 1);
}

std::optional<std::string> Device::if_ours(std::string path) const {
  if (path != data_folder_ && !path.starts_with(data_folder_ + "/")) return std::nullopt;
  return path;
}

std::optional<std::string> Device::path_of(int descriptor) const {
  const mode_t mode = inspect(descriptor).st_mode;
  if (!S_ISREG(mode) && !S_ISDIR(mode)) return std::nullopt;
  return if_ours(read_descriptor_link(descriptor));
}

std::optional<std::string> Device::path_of(int folder, const char* name) const {
  std::filesystem::path path = name;
  if (path.is_relative()) {
    const bool is_here = folder == AT_FDCWD;
    path =
        (is_here ? std::filesystem::current_path().string() : read_descriptor_link(folder)) / path;
  }
  std::string normal = path.lexically_normal();
  if (normal.ends_with('/')) normal.pop_back();
  return if_ours(std::move(normal));
}

bool Device::strikes(Fault fault, const std::string& path) {
  if (control_.countdown <= 0 || control_.fault != fault) return false;
  return path.find(control_.fault_name.data()) != std::string::npos && --control_.countdown == 0;
}

int Device::fail_read(int descriptor) {
  if (control_.countdown <= 0) return 0;
  const std::optional<std::string> path = path_of(descriptor);
  return path && strikes(Fault::kFailRead, *path) ? fail_with(control_.read_error) : 0;
}

std::unique_lock<std::mutex> Device::begin_change(const std::string& path) {
  while (true_nanoseconds() < control_.stalled_until) ::usleep(kStallStepMicros);
  std::unique_lock lock(mutex_);
  if (strikes(Fault::kKill, path)) ::kill(::getpid(), SIGKILL);
  return lock;
}

void Device::note_pages(int descriptor, const struct stat& file, std::uint64_t from,
                        std::uint64_t to) {
  if (file.st_nlink == 0) return;
  const auto size = static_cast<std::uint64_t>(file.st_size);
  std::vector<PageImage> images;
  for (std::uint64_t offset = from / kPageBytes * kPageBytes; offset < to; offset += kPageBytes) {
    std::string bytes(std::min(kPageBytes, size - std::min(size, offset)), '\0');
    if (!bytes.empty() &&
        ::syscall(SYS_pread64, descriptor, bytes.data(), bytes.size(), offset) < 0) {
      std::abort();
    }
    images.push_back({offset, size, std::move(bytes)});
  }
  ledger_.add_pages(file.st_ino, Pages::kDirty, images);
}

// It has no inode yet, and needs none: whatever is found there is removed.
void Device::note_creation(const std::string& path) {
  if (path != data_folder_) ledger_.add_change({.to = place_of(path)});
}

int Device::open(const std::string& path, int flags, mode_t mode) {
  // Old contents are read through the same descriptor, with no care for alignment.
  if ((flags & O_ACCMODE) == O_WRONLY) flags = (flags & ~O_ACCMODE) | O_RDWR;
  const auto real_open = [&] {
    return static_cast<int>(
        ::syscall(SYS_openat, AT_FDCWD, path.c_str(), flags & ~(O_DIRECT | O_TRUNC), mode));
  };
  if ((flags & O_CREAT) == 0 || inspect(path)) {
    const int descriptor = real_open();
    if (descriptor >= 0 && (flags & O_TRUNC) != 0) resize(descriptor, path, 0);
    return descriptor;
  }
  const auto lock = begin_change(path);
  if (is_full()) return fail_with(ENOSPC);
  note_creation(path);
  const int descriptor = real_open();
  if (descriptor >= 0) ledger_.forget_file(inspect(descriptor).st_ino);
  return descriptor;
}

ssize_t Device::write(int descriptor, const std::string& path, const void* bytes, std::size_t count,
                      off_t offset) {
  auto lock = begin_change(path);
  if (strikes(Fault::kFailWrite, path)) return fail_with(EIO);
  const struct stat file = inspect(descriptor);
  const auto start = static_cast<std::uint64_t>(offset);
  if (is_full() && count > 0) {
    const std::uint64_t room = round_up_to_page(static_cast<std::uint64_t>(file.st_size));
    if (start >= room) return fail_with(ENOSPC);
    count = std::min(count, room - start);
  }
  note_pages(descriptor, file, start, start + count);
  const ssize_t written = ::syscall(SYS_pwrite64, descriptor, bytes, count, offset);
  lock.unlock();
  const bool syncs_itself = (::syscall(SYS_fcntl, descriptor, F_GETFL) & O_DSYNC) != 0;
  return written > 0 && syncs_itself && sync(descriptor, path) != 0 ? -1 : written;
}

int Device::resize(int descriptor, const std::string& path, off_t size) {
  const auto lock = begin_change(path);
  const struct stat file = inspect(descriptor);
  if (size > file.st_size && is_full()) return fail_with(ENOSPC);
  const auto kept = static_cast<std::uint64_t>(std::min(size, file.st_size));
  note_pages(descriptor, file, kept, static_cast<std::uint64_t>(file.st_size) + 1);
  return static_cast<int>(::syscall(SYS_ftruncate, descriptor, size));
}

int Device::sync(int descriptor, const std::string& path) {
  ::usleep(kSyncMicros);
  const auto lock = begin_change(path);
  const struct stat file = inspect(descriptor);
  if (strikes(Fault::kFailSync, path)) {
    ledger_.add_pages(file.st_ino, Pages::kLost, ledger_.pages(file.st_ino, Pages::kDirty));
    ledger_.empty_pages(file.st_ino, Pages::kDirty);
    return fail_with(EIO);
  }
  if (control_.ignores_syncs) return 0;
  S_ISDIR(file.st_mode) ? sync_folder(file.st_ino) : sync_file(file.st_ino);
  return 0;
}

void Device::sync_file(ino_t file) {
  if (std::vector<PageImage> lost = ledger_.pages(file, Pages::kLost); !lost.empty()) {
    std::set<std::uint64_t> rewritten;
    for (const PageImage& image : ledger_.pages(file, Pages::kDirty))
      rewritten.insert(image.offset);
    std::erase_if(lost, [&](const PageImage& image) { return rewritten.contains(image.offset); });
    ledger_.empty_pages(file, Pages::kLost);
    ledger_.add_pages(file, Pages::kLost, lost);
  }
  ledger_.empty_pages(file, Pages::kDirty);
}

void Device::sync_folder(ino_t folder) {
  std::vector<EntryChange> changes = ledger_.changes();
  const std::vector<EntryChange> durable = take_durable(changes, [&](const EntryChange& change) {
    return change.from.folder == folder || change.to.folder == folder;
  });
  if (durable.empty()) return;
  ledger_.replace_changes(changes);
  for (const EntryChange& change : durable) {
    const std::string path = ledger_.saved_path(change.saved);
    const std::optional<struct stat> saved = inspect(path);
    if (!saved) continue;
    if (saved->st_nlink == 1 || S_ISDIR(saved->st_mode)) ledger_.forget_file(saved->st_ino);
    std::remove(path.c_str());
  }
}

int Device::make_folder(const std::string& path, mode_t mode) {
  const auto lock = begin_change(path);
  if (inspect(path)) return fail_with(EEXIST);
  if (is_full()) return fail_with(ENOSPC);
  note_creation(path);
  return static_cast<int>(::syscall(SYS_mkdirat, AT_FDCWD, path.c_str(), mode));
}

int Device::link(const std::string& from, const std::string& to) {
  const auto lock = begin_change(to);
  if (inspect(to)) return fail_with(EEXIST);
  note_creation(to);
  return real_link(from, to);
}

int Device::rename(const std::string& from, const std::string& to) {
  const auto lock = begin_change(to);
  const std::optional<struct stat> subject = inspect(from);
  if (!subject) return -1;
  EntryChange change{.subject = subject->st_ino, .from = place_of(from), .to = place_of(to)};
  if (inspect(to)) {
    change.saved = ++control_.last_saved;
    real_link(to, ledger_.saved_path(change.saved));
  }
  ledger_.add_change(change);
  return real_rename(from, to);
}

int Device::remove(const std::string& path, bool is_folder) {
  const auto lock = begin_change(path);
  const std::optional<struct stat> subject = inspect(path);
  if (!subject) return -1;
  if (is_folder != S_ISDIR(subject->st_mode)) return fail_with(is_folder ? ENOTDIR : EISDIR);
  if (is_folder && !std::filesystem::is_empty(path)) return fail_with(ENOTEMPTY);
  const std::uint64_t saved = ++control_.last_saved;
  ledger_.add_change({.subject = subject->st_ino, .from = place_of(path), .saved = saved});
  return real_rename(path, ledger_.saved_path(saved));
}

}  // namespace ostraca::test::disk
