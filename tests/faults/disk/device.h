#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "tests/faults/disk/ledger.h"

namespace ostraca::test::disk {

// The simulated disk, inside the server. The calls that return a number stand in for system calls,
// and fail as those do. Paths are absolute. Thread-safe.
class Device {
 public:
  Device(const std::string& control_folder, std::string data_folder);

  // The path, if that is the data folder or lies in it.
  std::optional<std::string> path_of(int descriptor) const;
  std::optional<std::string> path_of(int folder, const char* name) const;

  bool is_full() const { return control_.is_full; }
  int fail_read(int descriptor);  // Zero if the read is to go ahead.

  int open(const std::string& path, int flags, mode_t mode);
  ssize_t write(int descriptor, const std::string& path, const void* bytes, std::size_t count,
                off_t offset);
  int resize(int descriptor, const std::string& path, off_t size);
  int sync(int descriptor, const std::string& path);

  int make_folder(const std::string& path, mode_t mode);
  int link(const std::string& from, const std::string& to);
  int rename(const std::string& from, const std::string& to);
  int remove(const std::string& path, bool is_folder);

 private:
  std::optional<std::string> if_ours(std::string path) const;
  bool strikes(Fault fault, const std::string& path);
  std::unique_lock<std::mutex> begin_change(const std::string& path);
  void note_pages(int descriptor, const struct stat& file, std::uint64_t from, std::uint64_t to);
  void note_creation(const std::string& path);
  void sync_file(ino_t file);
  void sync_folder(ino_t folder);

  Ledger ledger_;
  Control& control_;
  std::string data_folder_;
  std::mutex mutex_;  // Keeps the notes in the order of the changes.
};

}  // namespace ostraca::test::disk
