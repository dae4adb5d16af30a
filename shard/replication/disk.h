#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/function_ref.h"
#include "server/process/files.h"

// Files for the log and for checkpoints. Failures throw Error, naming the path. Damage, which
// includes a read that the disk fails, has the code ChecksumMismatch.
namespace ostraca::replication {

// Reads and writes give their own offsets, so threads may share one.
class File {
 public:
  File(std::string path, int open_flags);

  const std::string& path() const { return path_; }
  std::uint64_t size() const;
  void read(std::uint64_t offset, std::span<char> into) const;  // The file must be long enough.
  void write(std::uint64_t offset, std::string_view bytes) const;
  void sync() const;
  // Later writes go past the kernel's cache if the file system allows, and must be of whole blocks.
  void bypass_cache() const;
  // Durably, within one folder.
  void rename(std::string path);

 private:
  std::string path_;
  Descriptor descriptor_;
};

// Writes a file from its start, past the kernel's cache: a log is seldom read, and would push the
// table files out. The last block is padded with zeros, and written again as it fills.
class Appender {
 public:
  enum class WhenFull { kWait, kFail };

  explicit Appender(const std::string& path, WhenFull when_full = WhenFull::kWait);

  void append(std::string_view bytes);
  void sync();  // Makes all that has been appended durable.

 private:
  void write_blocks();

  File file_;
  WhenFull when_full_;
  std::unique_ptr<char, void (*)(void*)> blocks_;
  std::size_t filled_ = 0;
  std::uint64_t offset_ = 0;  // Of the first of the blocks.
};

std::vector<std::string> list_folder(const std::string& path);  // Sorted names.
void remove_file(const std::string& path);
// For a folder without subfolders, which may be missing.
void remove_folder(const std::string& path);

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);

// Returns the damage that `work` throws, if any. Other failures pass through.
std::optional<std::string> find_damage(FunctionRef<void()> work);

// For a failed write or sync of what has been promised to others. After one, the kernel's cache
// no longer tells what the disk holds, and only a restart can find out.
[[noreturn]] void halt(std::string_view reason);

}  // namespace ostraca::replication
