#include "shard/storage/checkpoint_files.h"

#include <unistd.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "proto/error.h"
#include "server/process/damage.h"
#include "shard/storage/manifest.h"

namespace ostraca::shard {
namespace {

constexpr const char* kChecksumName = "ostraca.XXH3";

class Generator final : public rocksdb::FileChecksumGenerator {
 public:
  const char* Name() const override { return kChecksumName; }
  void Update(const char* bytes, std::size_t count) override { checksum_.add({bytes, count}); }
  void Finalize() override {}
  std::string GetChecksum() const override { return std::to_string(checksum_.value()); }

 private:
  FileChecksum checksum_;
};

class GeneratorFactory final : public rocksdb::FileChecksumGenFactory {
 public:
  const char* Name() const override { return kChecksumName; }
  std::unique_ptr<rocksdb::FileChecksumGenerator> CreateFileChecksumGenerator(
      const rocksdb::FileChecksumGenContext&) override {
    return std::make_unique<Generator>();
  }
};

void link_table(const std::string& from, const std::string& to) {
  if (::link(from.c_str(), to.c_str()) == 0) return;
  if (errno != ENOENT || path_exists(from)) fail_with_errno("link", from);
  disk::report_damage(disk::Damaged::kStore, from + " is missing");
}

}  // namespace

void record_file_checksums(rocksdb::DBOptions& options) {
  options.file_checksum_gen_factory = std::make_shared<GeneratorFactory>();
}

// RocksDB's own Checkpoint does not say which files it took, and so not their checksums.
void write_checkpoint(rocksdb::DB& rocks, const std::string& folder) {
  require(rocks.DisableFileDeletions());
  const auto allow_deletions = [](rocksdb::DB* held) { held->EnableFileDeletions(false); };
  const std::unique_ptr<rocksdb::DB, decltype(allow_deletions)> hold(&rocks);
  std::vector<rocksdb::LiveFileStorageInfo> files;
  require(rocks.GetLiveFilesStorageInfo(
      {.include_checksum_info = true, .wal_size_for_flush = UINT64_MAX}, &files));

  create_folder(folder);
  FileChecksums checksums;
  for (const rocksdb::LiveFileStorageInfo& file : files) {
    const std::string& name = file.relative_filename;
    const std::string from = fmt::format("{}/{}", file.directory, name);
    const std::string to = fmt::format("{}/{}", folder, name);
    if (file.file_type == rocksdb::kTableFile) {
      link_table(from, to);
      if (file.file_checksum_func_name != kChecksumName) continue;
      checksums[name] = std::stoull(file.file_checksum);
    } else if (file.file_type == rocksdb::kDescriptorFile) {
      checksums[name] = copy_manifest(from, to, file.size);
    } else if (file.file_type == rocksdb::kCurrentFile) {
      write_file(to, file.replacement_contents);
    }
  }
  save_checksums(folder, checksums);
}

}  // namespace ostraca::shard
