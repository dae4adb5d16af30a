// The C library's calls that change files, as far as the servers, RocksDB and the C++ library use
// them. Those on the data folder go to the Device, and the others straight to the kernel.
// sync_file_range() promises nothing, and so is left alone.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string_view>

#include "tests/faults/disk/device.h"

namespace {

using ostraca::test::disk::Device;
using Path = std::optional<std::string>;

Device* device = nullptr;  // Never destroyed: threads may write while the process exits.

__attribute__((constructor)) void attach(int count, char** arguments) {
  const char* control = std::getenv(ostraca::test::disk::kControlVariable);
  for (int i = 1; control != nullptr && i + 1 < count; ++i) {
    if (std::string_view(arguments[i]) != "--dbpath") continue;
    device = new Device(control, std::filesystem::weakly_canonical(arguments[i + 1]));
  }
}

template <typename... Where>
Path simulated(Where... where) {
  return device != nullptr ? device->path_of(where...) : std::nullopt;
}

template <typename... Arguments>
int kernel(long number, Arguments... arguments) {
  return static_cast<int>(::syscall(number, arguments...));
}

int open_at(int folder, const char* name, int flags, va_list rest) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  if (const Path path = simulated(folder, name)) return device->open(*path, flags, mode);
  return kernel(SYS_openat, folder, name, flags, mode);
}

int sync_as(long number, int file) {
  const Path path = simulated(file);
  return path ? device->sync(file, *path) : kernel(number, file);
}

}  // namespace

extern "C" {

int open(const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = open_at(AT_FDCWD, name, flags, rest);
  va_end(rest);
  return file;
}

int openat(int folder, const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = open_at(folder, name, flags, rest);
  va_end(rest);
  return file;
}

// A write past the kernel's cache still needs its sync, as the disk has a cache too.
int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  long argument = va_arg(rest, long);
  va_end(rest);
  if (command == F_SETFL && simulated(file)) argument &= ~O_DIRECT;
  return kernel(SYS_fcntl, file, command, argument);
}

ssize_t pread(int file, void* bytes, size_t count, off_t offset) {
  if (device != nullptr && device->fail_read(file) != 0) return -1;
  return ::syscall(SYS_pread64, file, bytes, count, offset);
}

ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  if (const Path path = simulated(file)) return device->write(file, *path, bytes, count, offset);
  return ::syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t write(int file, const void* bytes, size_t count) {
  const Path path = simulated(file);
  if (!path) return ::syscall(SYS_write, file, bytes, count);
  const bool appends = (kernel(SYS_fcntl, file, F_GETFL) & O_APPEND) != 0;
  const off_t offset = ::lseek(file, 0, appends ? SEEK_END : SEEK_CUR);
  const ssize_t written = device->write(file, *path, bytes, count, offset);
  if (written > 0) ::lseek(file, offset + written, SEEK_SET);
  return written;
}

ssize_t writev(int file, const iovec* parts, int count) {
  if (!simulated(file)) return ::syscall(SYS_writev, file, parts, count);
  std::string bytes;
  for (const iovec& part : std::span(parts, static_cast<std::size_t>(count))) {
    bytes.append(static_cast<const char*>(part.iov_base), part.iov_len);
  }
  return write(file, bytes.data(), bytes.size());
}

int ftruncate(int file, off_t size) noexcept {
  const Path path = simulated(file);
  return path ? device->resize(file, *path, size) : kernel(SYS_ftruncate, file, size);
}

int fallocate(int file, int mode, off_t offset, off_t count) {
  const Path path = simulated(file);
  if (!path || mode != 0) return kernel(SYS_fallocate, file, mode, offset, count);
  struct stat status{};
  ::fstat(file, &status);
  return status.st_size >= offset + count ? 0 : device->resize(file, *path, offset + count);
}

int fsync(int file) { return sync_as(SYS_fsync, file); }

int fdatasync(int file) { return sync_as(SYS_fdatasync, file); }

int mkdir(const char* name, mode_t mode) noexcept {
  const Path path = simulated(AT_FDCWD, name);
  return path ? device->make_folder(*path, mode) : kernel(SYS_mkdirat, AT_FDCWD, name, mode);
}

int link(const char* from, const char* to) noexcept {
  const Path path = simulated(AT_FDCWD, to);
  return path ? device->link(from, *path) : kernel(SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int rename(const char* from, const char* to) noexcept {
  const Path source = simulated(AT_FDCWD, from);
  const Path target = simulated(AT_FDCWD, to);
  if (source && target) return device->rename(*source, *target);
  return kernel(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to);
}

int unlinkat(int folder, const char* name, int flags) noexcept {
  const Path path = simulated(folder, name);
  if (!path) return kernel(SYS_unlinkat, folder, name, flags);
  return device->remove(*path, (flags & AT_REMOVEDIR) != 0);
}

int unlink(const char* name) noexcept { return unlinkat(AT_FDCWD, name, 0); }

int rmdir(const char* name) noexcept { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }

int remove(const char* name) noexcept {
  const int result = unlink(name);
  return result != 0 && errno == EISDIR ? rmdir(name) : result;
}

int statvfs(const char* name, struct statvfs* disk) noexcept {
  static const auto real = reinterpret_cast<decltype(&statvfs)>(::dlsym(RTLD_NEXT, "statvfs"));
  const int result = real(name, disk);
  if (simulated(AT_FDCWD, name) && device->is_full()) disk->f_bavail = disk->f_bfree = 0;
  return result;
}

}  // extern "C"
