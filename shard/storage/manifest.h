#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/process/files.h"
#include "shard/storage/file_checksums.h"

// RocksDB cannot tell a torn end of its MANIFEST from damage. It refuses to open after some tears,
// and takes some damage for a tear, and then deletes the tables that it has forgotten. So a seal
// beside each MANIFEST says how much of it has been synced, and the checksum of that.
// Damage goes to disk::report_damage(), and other failures throw Error.
namespace ostraca::shard {

bool is_manifest(std::string_view path);

// Follows a MANIFEST as it is written.
class ManifestSeal {
 public:
  explicit ManifestSeal(const std::string& manifest_path);

  void add(std::string_view bytes);
  void save();  // Durably. All that was added must have been synced.

 private:
  std::string path_;
  Descriptor file_;
  FileChecksum checksum_;
  std::uint64_t bytes_ = 0;
};

void remove_seal(const std::string& manifest_path);  // If it fails, the next start does it.

// Before RocksDB opens the folder: checks its MANIFEST, and cuts off what was never synced.
void recover_manifest(const std::string& folder);
// Checks a MANIFEST that is in use, and copies its start, with a seal. Returns the copy's checksum.
std::uint64_t copy_manifest(const std::string& from, const std::string& to, std::uint64_t bytes);

}  // namespace ostraca::shard
