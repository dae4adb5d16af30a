#pragma once

#include <string>

#include "shard/storage/database.h"

namespace ostraca::shard {

// Has RocksDB record the checksum of each table file that it writes.
void record_file_checksums(rocksdb::DBOptions& options);

// Makes a new folder of what is flushed, with a list of checksums. Nothing in it is synced.
void write_checkpoint(rocksdb::DB& rocks, const std::string& folder);

}  // namespace ostraca::shard
