#include "tests/faults/disk/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <set>
#include <string_view>
#include <system_error>

namespace ostraca::test::disk {
namespace {

struct PageHeader {
  std::uint64_t offset;
  std::uint64_t file_bytes;
  std::uint64_t image_bytes;
};

void require(bool has_worked, const std::string& path) {
  if (!has_worked) throw std::system_error(errno, std::generic_category(), path);
}

template <typename Plain>
std::string_view bytes_of(const Plain* values, std::size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(Plain)};
}

void overwrite(const std::string& path, std::string_view bytes) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  require(file >= 0 && ::write(file, bytes.data(), bytes.size()) == std::ssize(bytes), path);
  ::close(file);
}

// A file of notes starts with their length, since a kill can cut a write short.
void append_whole(const std::string& path, std::string_view bytes) {
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  require(file >= 0, path);
  off_t used = 0;
  require(::pread(file, &used, sizeof used, 0) >= 0, path);
  const off_t end = static_cast<off_t>(sizeof used) + used;
  require(::pwrite(file, bytes.data(), bytes.size(), end) == std::ssize(bytes), path);
  used += std::ssize(bytes);
  require(::pwrite(file, &used, sizeof used, 0) == sizeof used, path);
  ::close(file);
}

std::string read_whole(const std::string& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::size_t used = 0;
  require(::pread(file, &used, sizeof used, 0) >= 0, path);
  std::string bytes(used, '\0');
  require(::pread(file, bytes.data(), used, sizeof used) == std::ssize(bytes), path);
  ::close(file);
  return bytes;
}

}  // namespace

std::int64_t true_nanoseconds() {
  timespec now{};
  ::syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

Control* Ledger::map_control() const {
  std::filesystem::create_directories(saved_folder());
  const std::string path = folder_ + "/control";
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  require(file >= 0 && ::ftruncate(file, sizeof(Control)) == 0, path);
  void* mapped = ::mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(mapped != MAP_FAILED, path);
  ::close(file);
  return static_cast<Control*>(mapped);
}

void Ledger::clear() const {
  std::filesystem::remove_all(folder_ + "/notes");
  std::filesystem::create_directories(saved_folder());
}

std::vector<PageImage> Ledger::pages(ino_t file, Pages kind) const {
  const std::string notes = read_whole(pages_path(file, kind));
  std::vector<PageImage> images;
  for (std::size_t at = 0; at < notes.size();) {
    PageHeader header{};
    std::memcpy(&header, notes.data() + at, sizeof header);
    at += sizeof header;
    images.push_back({header.offset, header.file_bytes, notes.substr(at, header.image_bytes)});
    at += header.image_bytes;
  }
  return images;
}

void Ledger::add_pages(ino_t file, Pages kind, const std::vector<PageImage>& images) const {
  std::string notes;
  for (const PageImage& image : images) {
    const PageHeader header{image.offset, image.file_bytes, image.bytes.size()};
    notes += bytes_of(&header);
    notes += image.bytes;
  }
  if (!notes.empty()) append_whole(pages_path(file, kind), notes);
}

// Creating the file again at each write would cost more than the write.
void Ledger::empty_pages(ino_t file, Pages kind) const {
  const std::size_t used = 0;
  overwrite(pages_path(file, kind), bytes_of(&used));
}

void Ledger::forget_file(ino_t file) const {
  for (const Pages kind : {Pages::kDirty, Pages::kLost}) ::unlink(pages_path(file, kind).c_str());
}

std::vector<EntryChange> Ledger::changes() const {
  const std::string notes = read_whole(changes_path());
  std::vector<EntryChange> changes(notes.size() / sizeof(EntryChange));
  notes.copy(reinterpret_cast<char*>(changes.data()), notes.size());
  return changes;
}

void Ledger::add_change(const EntryChange& change) const {
  append_whole(changes_path(), bytes_of(&change));
}

void Ledger::replace_changes(const std::vector<EntryChange>& changes) const {
  const std::string draft = changes_path() + ".new";
  ::unlink(draft.c_str());
  append_whole(draft, bytes_of(changes.data(), changes.size()));
  require(std::rename(draft.c_str(), changes_path().c_str()) == 0, draft);
}

std::string Ledger::saved_path(std::uint64_t number) const {
  return saved_folder() + "/" + std::to_string(number);
}

std::string Ledger::pages_path(ino_t file, Pages kind) const {
  return folder_ + "/notes/" + std::to_string(file) + (kind == Pages::kDirty ? ".dirty" : ".lost");
}

std::vector<EntryChange> take_durable(std::vector<EntryChange>& changes,
                                      const std::function<bool(const EntryChange&)>& is_durable) {
  std::vector<EntryChange> durable;
  std::vector<EntryChange> rest;
  std::set<ino_t> settled;
  for (std::size_t left = changes.size(); left > 0; --left) {
    const EntryChange& change = changes[left - 1];
    if (!settled.contains(change.from.folder) && !settled.contains(change.to.folder) &&
        !is_durable(change)) {
      rest.push_back(change);
      continue;
    }
    durable.push_back(change);
    // Nothing can bring back the entries of a folder that is gone.
    const ino_t removed = change.to.folder == 0 ? change.subject : 0;
    settled.insert({change.from.folder, change.to.folder, removed});
    settled.erase(0);
  }
  changes.assign(rest.rbegin(), rest.rend());
  return durable;
}

}  // namespace ostraca::test::disk
