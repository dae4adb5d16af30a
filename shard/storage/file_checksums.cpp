#include "shard/storage/file_checksums.h"

#include <xxhash.h>

#include <new>
#include <sstream>

#include "proto/error.h"
#include "server/process/files.h"

namespace ostraca::shard {

FileChecksum::FileChecksum() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void FileChecksum::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::uint64_t FileChecksum::value() const { return XXH3_64bits_digest(state_.get()); }

void save_checksums(const std::string& folder, const FileChecksums& checksums) {
  std::string lines;
  for (const auto& [name, checksum] : checksums) lines += fmt::format("{} {}\n", name, checksum);
  write_file(fmt::format("{}/{}", folder, kChecksumsFile), lines);
}

FileChecksums load_checksums(const std::string& folder) {
  std::istringstream lines(read_file(fmt::format("{}/{}", folder, kChecksumsFile)).value_or(""));
  FileChecksums checksums;
  std::string name;
  for (std::uint64_t checksum = 0; lines >> name >> checksum;) checksums[name] = checksum;
  return checksums;
}

}  // namespace ostraca::shard
