#include "shard/replication/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/damage.h"
#include "server/process/disk_space.h"

namespace ostraca::replication {
namespace {

constexpr std::size_t kBlockBytes = 4096;
constexpr std::size_t kAppendBufferBytes = std::size_t{512} << 10U;

}  // namespace

File::File(std::string path, int open_flags)
    : path_(std::move(path)), descriptor_(Descriptor::open(path_, open_flags)) {}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) fail_with_errno("inspect", path_);
  return static_cast<std::uint64_t>(status.st_size);
}

void File::read(std::uint64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count =
        ::pread(descriptor_.get(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && !disk::is_damage(errno)) fail_with_errno("read", path_);
    if (count <= 0) fail(ErrorCode::kChecksumMismatch, "{} cannot be read at {}", path_, offset);
    into = into.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  descriptor_.write_at(offset, bytes, path_);
}

void File::sync() const {
  if (::fdatasync(descriptor_.get()) != 0) fail_with_errno("sync", path_);
}

void File::bypass_cache() const { ::fcntl(descriptor_.get(), F_SETFL, O_DIRECT); }

void File::rename(std::string path) {
  disk::insist([&] {
    if (std::rename(path_.c_str(), path.c_str()) != 0) fail_with_errno("rename", path_);
  });
  path_ = std::move(path);
  sync_path(path_.substr(0, path_.rfind('/')));
}

Appender::Appender(const std::string& path, WhenFull when_full)
    : file_(path, O_WRONLY),
      when_full_(when_full),
      blocks_(static_cast<char*>(std::aligned_alloc(kBlockBytes, kAppendBufferBytes)), std::free) {
  if (!blocks_) throw std::bad_alloc();
  file_.bypass_cache();
}

void Appender::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t count = bytes.copy(blocks_.get() + filled_, kAppendBufferBytes - filled_);
    bytes.remove_prefix(count);
    filled_ += count;
    if (filled_ == kAppendBufferBytes) write_blocks();
  }
}

void Appender::sync() {
  write_blocks();
  file_.sync();
}

void Appender::write_blocks() {
  const std::size_t partial = filled_ % kBlockBytes;
  const std::size_t whole = filled_ - partial;
  const std::size_t padded = partial == 0 ? whole : whole + kBlockBytes;
  std::memset(blocks_.get() + filled_, 0, padded - filled_);
  const auto write = [&] { file_.write(offset_, {blocks_.get(), padded}); };
  when_full_ == WhenFull::kWait ? disk::insist(write) : write();
  std::memmove(blocks_.get(), blocks_.get() + whole, partial);
  offset_ += whole;
  filled_ = partial;
}

std::vector<std::string> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  if (!folder) fail_with_errno("list", path);
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* entry = ::readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
    errno = 0;
  }
  if (errno != 0) fail_with_errno("list", path);
  std::ranges::sort(names);
  return names;
}

void remove_file(const std::string& path) {
  if (std::remove(path.c_str()) != 0) fail_with_errno("remove", path);
}

void remove_folder(const std::string& path) {
  if (!path_exists(path)) return;
  for (const std::string& name : list_folder(path)) remove_file(fmt::format("{}/{}", path, name));
  remove_file(path);
}

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::optional<std::string> find_damage(FunctionRef<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kChecksumMismatch) throw;
    return error.what();
  }
}

void halt(std::string_view reason) {
  log::error("replication cannot go on: {}", reason);
  std::abort();
}

}  // namespace ostraca::replication
