#include "shard/storage/compaction.h"

#include <algorithm>

#include "server/net/task.h"

namespace ostraca::shard {
namespace {

constexpr std::chrono::milliseconds kBusyPause{100};

std::vector<rocksdb::LiveFileMetaData> files_of(Database& database, TableId table) {
  std::vector<rocksdb::LiveFileMetaData> files;
  database.rocks().GetLiveFilesMetaData(&files);
  std::erase_if(files, [table](const rocksdb::LiveFileMetaData& file) {
    return table < table_of(file.smallestkey) || table > table_of(file.largestkey);
  });
  return files;
}

// False if RocksDB is compacting some of the files itself.
bool try_compact(Database& database, TableId table) {
  std::vector<std::string> names;
  for (const auto& file : files_of(database, table)) names.push_back(file.name);
  if (names.empty()) return true;
  rocksdb::DB& rocks = database.rocks();
  rocksdb::CompactionOptions options;
  options.compression = rocksdb::kDisableCompressionOption;  // As for any other compaction.
  options.output_file_size_limit = rocks.GetOptions().target_file_size_base;
  const rocksdb::Status status = rocks.CompactFiles(options, names, rocks.NumberLevels() - 1);
  // A file that has gone since it was listed is an invalid argument.
  const auto is_listed = [&names](const auto& file) {
    return std::ranges::count(names, file.name);
  };
  if (status.IsAborted() ||
      (status.IsInvalidArgument() &&
       std::ranges::count_if(files_of(database, table), is_listed) != std::ssize(names))) {
    return false;
  }
  require(status);
  return true;
}

}  // namespace

// CompactRange() would flush the write buffer, which only the applier may do.
std::int64_t compact(Database& database, TableId table) {
  const std::int64_t before = database.approximate_bytes(table);
  while (!try_compact(database, table)) net::sleep_for(kBusyPause);
  return std::max<std::int64_t>(before - database.approximate_bytes(table), 0);
}

}  // namespace ostraca::shard
