#pragma once

#include <cstddef>
#include <memory>
#include <thread>

namespace rocksdb {
class Cache;
}

namespace ostraca::shard {

// Queries, connections and the catalog take memory as they need it, and the cache gets what they
// leave of the node's setting: never more than it began with, nor less than a part of that.
class CacheGovernor {
 public:
  struct Sizes {
    std::size_t setting;
    std::size_t full_cache;  // The capacity that it began with.
    std::size_t cached;
    std::size_t resident;  // The whole process.
  };

  CacheGovernor(std::shared_ptr<rocksdb::Cache> cache, std::size_t memory_bytes);

  static std::size_t choose_capacity(const Sizes& sizes);

 private:
  std::jthread thread_;
};

}  // namespace ostraca::shard
