#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// Small files and folders, for start-up. Failures throw Error(FileStreamFailed), or for a full
// disk Error(OutOfDiskSpace), naming the path.
namespace ostraca {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  // Takes the flags of open(2), and adds O_CLOEXEC.
  static Descriptor open(const std::string& path, int flags);

  int get() const { return number_; }
  void write_at(std::uint64_t offset, std::string_view bytes, std::string_view path) const;

 private:
  int number_ = -1;
};

// Throws "cannot <action> <path>: <what errno says>".
[[noreturn]] void fail_with_errno(std::string_view action, std::string_view path);

bool path_exists(const std::string& path);
// Empty if there is no such file.
std::optional<std::string> read_file(const std::string& path);
void write_all(const Descriptor& file, const std::string& path, std::string_view contents);
// In place, and with no promise about crashes.
void write_file(const std::string& path, std::string_view contents);
// Durably, and all or nothing.
void replace_file(const std::string& path, std::string_view contents);
// Makes a file's contents durable, or the creation, renaming and removal of a folder's entries.
void sync_path(const std::string& path);
// Durably, with any parents that are missing.
void create_folder(const std::string& path);

// Creates the file if need be and locks it until the result is closed. Empty if it is held.
std::optional<Descriptor> try_lock_file(const std::string& path);

}  // namespace ostraca
