#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ostraca::test {

namespace disk {
struct Control;
}

// The disk under one server's --dbpath, simulated by a library that the unchanged program preloads:
//   /usr/bin/env LD_PRELOAD=<library()> <environment()...> ostraca-shard --dbpath ...
// The library passes each change on to the real files, and notes how to undo it until the server
// syncs it. The notes outlast the process, as the kernel's cache does, and so do the settings.
//
// The disk promises only what POSIX does, and two things more: a sector of 512 bytes is written
// whole, and the entries of one folder change in order.
//
// A `name` limits a fault to the paths that contain it. Failures throw std::exception.
// Threading: calls must not overlap. They may come while the server runs, except where noted.
class SimulatedDisk {
 public:
  // The folder is created. It must lie on the data folder's file system, and outside that folder.
  explicit SimulatedDisk(std::string control_folder);
  SimulatedDisk(const SimulatedDisk&) = delete;
  ~SimulatedDisk();

  static std::string library();
  std::vector<std::string> environment() const;  // Words like NAME=value.

  // Only while the server is not running. Each unsynced sector goes back to any of the contents
  // that it has had since its sync, each file to any such size, and each folder to any such state.
  // Returns how many changes were undone.
  int lose_power(std::uint64_t seed);
  // Only while the server is not running. Takes all as synced: call it when the test itself
  // replaces or removes the server's files.
  void settle();

  // A full disk reports nothing free, and refuses to create or grow a file.
  void set_full(bool is_full);
  // Changes and syncs hang until this much time has passed. Zero ends a stall.
  void stall(std::chrono::milliseconds duration);
  // Syncs succeed and do nothing, as if the program never asked for them.
  void ignore_syncs(bool ignores);

  // One of these four is pending at a time. It happens once.
  // As on Linux, the file's unsynced pages then stay readable, and no later sync writes them.
  void fail_next_sync(std::string_view name = "");
  void fail_next_write(std::string_view name = "");
  void fail_next_read(std::string_view name, int error);
  // The server gets SIGKILL instead of making its `count`th change or sync from now.
  void kill_at(int count, std::string_view name = "");
  bool is_fault_pending() const;
  void cancel_fault();

  // Flips one bit of one file, in a sector that is not all zeros. Returns the file's path, or
  // nothing if there is no such file. The server must have been started once.
  std::string flip_bit(std::uint64_t seed, std::string_view name = "");
  // The same, but it fills the sector with noise, which no code can mend.
  std::string scramble_sector(std::uint64_t seed, std::string_view name = "");

 private:
  std::string folder_;
  disk::Control* control_;
};

}  // namespace ostraca::test
