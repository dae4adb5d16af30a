#pragma once

namespace rocksdb {
struct DBOptions;
}  // namespace rocksdb

// Keeps a full disk from stopping RocksDB, which would recover by flushing at a point of its own
// choice. A flush waits for room. A compaction gives up before it has taken the last, and is tried
// again later.
namespace ostraca::shard {

// Also sends RocksDB's warnings to this process's log.
void use_patient_files(rocksdb::DBOptions& options);

// Whether a compaction has given up lately. The next few then do so at once, rather than write in
// vain.
bool are_compactions_starved();
// For when the next may well need less.
void retry_compactions();

}  // namespace ostraca::shard
