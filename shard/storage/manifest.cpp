#include "shard/storage/manifest.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <optional>

#include "proto/bytes.h"
#include "proto/error.h"
#include "proto/function_ref.h"
#include "server/process/damage.h"

namespace ostraca::shard {
namespace {

constexpr std::string_view kManifestPrefix = "MANIFEST-";
constexpr const char* kSealSuffix = ".seal";
constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;

// It lies in one sector, and so can be overwritten in place. Damage to either field shows as a
// mismatch with the MANIFEST.
struct Seal {
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;

  std::string_view view() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }
};

std::mutex seal_mutex;  // A read of a file may see half of a write.

[[noreturn]] void report(std::string_view path, std::string_view problem) {
  disk::report_damage(disk::Damaged::kStore, fmt::format("{} {}", path, problem));
}

void read_start(const std::string& path, std::uint64_t bytes,
                FunctionRef<void(std::string_view)> take) {
  const Descriptor file = Descriptor::open(path, O_RDONLY);
  std::string piece(kPieceBytes, '\0');
  for (std::uint64_t at = 0; at < bytes;) {
    const std::size_t wanted = std::min<std::uint64_t>(piece.size(), bytes - at);
    const ssize_t count = ::pread(file.get(), piece.data(), wanted, static_cast<off_t>(at));
    if (count < 0 && !disk::is_damage(errno)) fail_with_errno("read", path);
    if (count <= 0) report(path, "cannot be read as far as its seal says");
    take({piece.data(), static_cast<std::size_t>(count)});
    at += static_cast<std::uint64_t>(count);
  }
}

// Returns how much is sealed. Without a seal, RocksDB's own checks must do.
std::optional<std::uint64_t> verify(const std::string& path) {
  std::unique_lock lock(seal_mutex);
  const std::optional<std::string> stored = read_file(path + kSealSuffix);
  lock.unlock();
  if (!stored) return std::nullopt;
  if (stored->size() != sizeof(Seal)) report(path + kSealSuffix, "has the wrong size");
  const auto seal = load<Seal>(stored->data());
  FileChecksum checksum;
  read_start(path, seal.bytes, [&checksum](std::string_view piece) { checksum.add(piece); });
  if (checksum.value() != seal.checksum) report(path, "does not match its seal");
  return seal.bytes;
}

}  // namespace

bool is_manifest(std::string_view path) {
  return path.substr(path.rfind('/') + 1).starts_with(kManifestPrefix);
}

ManifestSeal::ManifestSeal(const std::string& manifest_path) : path_(manifest_path + kSealSuffix) {}

void ManifestSeal::add(std::string_view bytes) {
  checksum_.add(bytes);
  bytes_ += bytes.size();
}

void ManifestSeal::save() {
  const Seal seal{bytes_, checksum_.value()};
  if (file_.get() < 0) {
    replace_file(path_, seal.view());
    file_ = Descriptor::open(path_, O_WRONLY);
    return;
  }
  std::unique_lock lock(seal_mutex);
  file_.write_at(0, seal.view(), path_);
  lock.unlock();
  if (::fdatasync(file_.get()) != 0) fail_with_errno("sync", path_);
}

void remove_seal(const std::string& manifest_path) {
  ::unlink((manifest_path + kSealSuffix).c_str());
}

void recover_manifest(const std::string& folder) {
  const std::string pointer = folder + "/CURRENT";
  const std::optional<std::string> line = read_file(pointer);
  std::string path;
  if (line) {
    path = fmt::format("{}/{}", folder, line->substr(0, line->size() - 1));
    if (!line->ends_with('\n') || !is_manifest(path) || !path_exists(path)) {
      report(pointer, "names no MANIFEST that exists");
    }
    if (const auto sealed = verify(path)) std::filesystem::resize_file(path, *sealed);
  }
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    // RocksDB would start afresh, and delete it.
    if (!line && file.extension() == ".sst") report(pointer, "is missing");
    const bool is_seal = file.extension() == kSealSuffix;
    if (is_seal && file != path + kSealSuffix) std::filesystem::remove(file);
  }
}

std::uint64_t copy_manifest(const std::string& from, const std::string& to, std::uint64_t bytes) {
  const Descriptor copy = Descriptor::open(to, O_WRONLY | O_CREAT | O_EXCL);
  FileChecksum checksum;
  read_start(from, bytes, [&](std::string_view piece) {
    checksum.add(piece);
    write_all(copy, to, piece);
  });
  verify(from);
  write_file(to + kSealSuffix, Seal{bytes, checksum.value()}.view());
  return checksum.value();
}

}  // namespace ostraca::shard
