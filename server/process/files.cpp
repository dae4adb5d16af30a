#include "server/process/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "proto/error.h"

namespace ostraca {
namespace {

// Stops a mistaken path, such as a device or a data file, from filling memory.
constexpr std::size_t kMaxReadBytes = std::size_t{4} << 20;

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.find_last_of('/', path.find_last_not_of('/'));
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash + 1));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Descriptor Descriptor::open(const std::string& path, int flags) {
  const int number = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (number < 0) fail_with_errno("open", path);
  return Descriptor(number);
}

void Descriptor::write_at(std::uint64_t offset, std::string_view bytes,
                          std::string_view path) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) fail_with_errno("write", path);
    bytes.remove_prefix(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

void fail_with_errno(std::string_view action, std::string_view path) {
  const int error = errno;
  const bool is_full = error == ENOSPC || error == EDQUOT;
  fail(is_full ? ErrorCode::kOutOfDiskSpace : ErrorCode::kFileStreamFailed, "cannot {} {}: {}",
       action, path, std::generic_category().message(error));
}

bool path_exists(const std::string& path) {
  if (::access(path.c_str(), F_OK) == 0) return true;
  if (errno != ENOENT) fail_with_errno("reach", path);
  return false;
}

std::optional<std::string> read_file(const std::string& path) {
  if (!path_exists(path)) return std::nullopt;
  const Descriptor file = Descriptor::open(path, O_RDONLY);
  std::string contents;
  std::array<char, 4096> block{};
  while (contents.size() <= kMaxReadBytes) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count < 0) fail_with_errno("read", path);
    if (count == 0) return contents;
    contents.append(block.data(), static_cast<std::size_t>(count));
  }
  fail(ErrorCode::kFileStreamFailed, "{} is larger than {} bytes", path, kMaxReadBytes);
}

void write_all(const Descriptor& file, const std::string& path, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = ::write(file.get(), contents.data(), contents.size());
    if (count < 0) fail_with_errno("write", path);
    contents.remove_prefix(static_cast<std::size_t>(count));
  }
}

void write_file(const std::string& path, std::string_view contents) {
  write_all(Descriptor::open(path, O_WRONLY | O_CREAT | O_TRUNC), path, contents);
}

void replace_file(const std::string& path, std::string_view contents) {
  const std::string draft = path + ".new";
  write_file(draft, contents);
  sync_path(draft);
  if (std::rename(draft.c_str(), path.c_str()) != 0) fail_with_errno("replace", path);
  sync_path(parent_of(path));
}

void sync_path(const std::string& path) {
  if (::fsync(Descriptor::open(path, O_RDONLY).get()) != 0) fail_with_errno("sync", path);
}

void create_folder(const std::string& path) {
  if (path_exists(path)) return;
  const std::string parent = parent_of(path);
  if (parent != path) create_folder(parent);
  // Nodes that start together may share a parent that is new.
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) fail_with_errno("create", path);
  sync_path(parent);
}

std::optional<Descriptor> try_lock_file(const std::string& path) {
  Descriptor file = Descriptor::open(path, O_RDWR | O_CREAT);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) fail_with_errno("lock", path);
  return std::nullopt;
}

}  // namespace ostraca
