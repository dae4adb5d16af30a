#include "tests/faults/disk/power_loss.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <utility>

namespace ostraca::test::disk {
namespace {

namespace fs = std::filesystem;

// Losing all and losing a single sector find different faults.
constexpr std::array kChancesToKeep = {0.0, 0.0, 0.2, 0.5, 0.9, 0.99};

ino_t inode_of(const fs::path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

class PowerLoss {
 public:
  PowerLoss(const Ledger& ledger, std::string data_folder, std::uint64_t seed)
      : ledger_(ledger), data_folder_(std::move(data_folder)), random_(seed) {}

  int run() {
    for (const auto& [inode, path] : find_all()) {
      if (fs::is_regular_file(path)) undo_writes(inode, path);
    }
    std::vector<EntryChange> changes = ledger_.changes();
    choose_chance();
    take_durable(changes, [this](const EntryChange&) { return keeps() && keeps(); });
    std::for_each(changes.rbegin(), changes.rend(), [this](const auto& change) { undo(change); });
    return undone_;
  }

 private:
  void choose_chance() { chance_to_keep_ = kChancesToKeep[random_() % kChancesToKeep.size()]; }
  bool keeps() { return std::bernoulli_distribution(chance_to_keep_)(random_); }

  std::map<ino_t, fs::path> find_all() const {
    std::map<ino_t, fs::path> found{{inode_of(data_folder_), data_folder_}};
    for (const std::string& folder : {data_folder_, ledger_.saved_folder()}) {
      for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
        found.emplace(inode_of(path), path);
      }
    }
    return found;
  }

  void undo_writes(ino_t inode, const fs::path& path) {
    const std::vector<PageImage> dirty = ledger_.pages(inode, Ledger::Pages::kDirty);
    const std::vector<PageImage> lost = ledger_.pages(inode, Ledger::Pages::kLost);
    if (dirty.empty() && lost.empty()) return;
    choose_chance();
    std::uint64_t size = fs::file_size(path);
    if (!dirty.empty() && !keeps()) {
      size = dirty[random_() % 2 == 0 ? 0 : random_() % dirty.size()].file_bytes;
    }
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    restore(file, dirty);
    chance_to_keep_ = 0;
    restore(file, lost);
    file.close();
    fs::resize_file(path, size);
  }

  // Each sector goes back, write by write, until it comes to one that is kept.
  void restore(std::fstream& file, const std::vector<PageImage>& images) {
    std::map<std::uint64_t, bool> is_kept;
    for (auto image = images.rbegin(); image != images.rend(); ++image) {
      std::string page = image->bytes;
      page.resize(kPageBytes);
      for (std::size_t at = 0; at < kPageBytes; at += kSectorBytes) {
        bool& kept = is_kept[image->offset + at];
        kept = kept || keeps();
        if (kept) continue;
        file.seekp(static_cast<std::streamoff>(image->offset + at));
        file.write(page.data() + at, kSectorBytes);
        ++undone_;
      }
    }
  }

  void undo(const EntryChange& change) {
    const std::map<ino_t, fs::path> paths = find_all();
    const auto locate = [&paths](const EntryChange::Place& place) {
      const auto folder = paths.find(place.folder);
      return folder == paths.end() ? fs::path() : folder->second / place.name.data();
    };
    const fs::path from = locate(change.from);
    const fs::path to = locate(change.to);
    const fs::path saved = ledger_.saved_path(change.saved);
    ++undone_;
    if (change.from.folder == 0) {
      if (!to.empty()) fs::remove_all(to);
    } else if (change.to.folder == 0) {
      if (!from.empty() && fs::exists(saved)) fs::rename(saved, from);
    } else if (!from.empty() && inode_of(to) == change.subject) {
      fs::rename(to, from);
      if (fs::exists(saved)) fs::rename(saved, to);
    }
  }

  const Ledger& ledger_;
  std::string data_folder_;
  std::mt19937_64 random_;
  double chance_to_keep_ = 0;
  int undone_ = 0;
};

}  // namespace

int undo_unsynced(const Ledger& ledger, const std::string& data_folder, std::uint64_t seed) {
  return fs::exists(data_folder) ? PowerLoss(ledger, data_folder, seed).run() : 0;
}

}  // namespace ostraca::test::disk
