#pragma once

#include <memory>

namespace rocksdb {
class Env;
class EventListener;
}  // namespace rocksdb

// Keeps a full disk from stopping RocksDB, which would recover by flushing at a point of its own
// choice. A flush waits for room. A compaction gives up before it has taken the last, and is tried
// again later.
namespace ostraca::shard {

// A database needs both.
rocksdb::Env* patient_environment();
std::shared_ptr<rocksdb::EventListener> make_compaction_marker();

// Whether one has given up lately. The next few then do so at once, rather than write in vain.
bool are_compactions_starved();
// For when the next may well need less.
void retry_compactions();

}  // namespace ostraca::shard
