#pragma once

#include <memory>

namespace rocksdb {
class MemTableRepFactory;
}

namespace ostraca::shard {

// RocksDB's write buffers as B+ trees, for keys that end in a 64-bit timestamp and otherwise sort
// as bytes. The default skip list misses the processor's cache at every comparison, which was half
// the cost of a bulk insert. One thread at a time may write.
std::shared_ptr<rocksdb::MemTableRepFactory> make_write_buffer_factory();

}  // namespace ostraca::shard
