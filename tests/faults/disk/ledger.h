#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

// What the preloaded library and the test share, in the control folder. Each note is made before
// its change, so undoing one must be harmless if the process was killed between the two.
namespace ostraca::test::disk {

constexpr const char* kControlVariable = "OSTRACA_TEST_DISK";
constexpr std::size_t kSectorBytes = 512;
constexpr std::size_t kPageBytes = 4096;

enum class Fault { kFailSync, kFailWrite, kFailRead, kKill };

// Mapped by both processes. It starts as zeros.
struct Control {
  std::array<char, 1024> data_folder;
  std::atomic<bool> is_full;
  std::atomic<bool> ignores_syncs;
  std::atomic<std::int64_t> stalled_until;  // As true_nanoseconds() counts.
  std::atomic<std::uint64_t> last_saved;

  std::atomic<int> countdown;  // Of the calls that the fault applies to. It strikes on the last.
  std::atomic<Fault> fault;
  std::array<char, 128> fault_name;
  std::atomic<int> read_error;  // The errno of a read that fails.
};

// Monotonic, whatever another preloaded library does to the clocks.
std::int64_t true_nanoseconds();

// A page of a file as it was before a write or a change of size.
struct PageImage {
  std::uint64_t offset = 0;
  std::uint64_t file_bytes = 0;
  std::string bytes;  // Zeros follow them.
};

// A change to the entries of a folder, or by a rename of two.
struct EntryChange {
  struct Place {
    ino_t folder = 0;  // Zero if there is no such place.
    std::array<char, 256> name{};
  };

  ino_t subject = 0;
  Place from;
  Place to;
  // Names what was removed or replaced, which is kept until the change is durable. Zero if nothing.
  std::uint64_t saved = 0;
};

class Ledger {
 public:
  // Dirty pages await a sync. Lost ones were dirty when a sync failed.
  enum class Pages { kDirty, kLost };

  explicit Ledger(std::string folder) : folder_(std::move(folder)) {}

  Control* map_control() const;
  void clear() const;  // Of all notes.

  // The oldest come first.
  std::vector<PageImage> pages(ino_t file, Pages kind) const;
  void add_pages(ino_t file, Pages kind, const std::vector<PageImage>& images) const;
  void empty_pages(ino_t file, Pages kind) const;
  void forget_file(ino_t file) const;

  std::vector<EntryChange> changes() const;
  void add_change(const EntryChange& change) const;
  void replace_changes(const std::vector<EntryChange>& changes) const;

  std::string saved_folder() const { return folder_ + "/notes/saved"; }
  std::string saved_path(std::uint64_t number) const;

 private:
  std::string pages_path(ino_t file, Pages kind) const;
  std::string changes_path() const { return folder_ + "/notes/entries"; }

  std::string folder_;
};

// Removes and returns those that `is_durable` picks, and those that must then be durable too:
// the earlier ones of the same folders.
std::vector<EntryChange> take_durable(std::vector<EntryChange>& changes,
                                      const std::function<bool(const EntryChange&)>& is_durable);

}  // namespace ostraca::test::disk
