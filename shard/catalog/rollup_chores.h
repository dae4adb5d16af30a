#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "proto/namespace.h"
#include "server/net/sync.h"

namespace ostraca::shard {

// What a primary's background tasks have to do for rollups. No answer depends on it. Thread-safe.
class RollupChores {
 public:
  using Rows = std::map<std::string, Namespace>;  // Keys, each with its collection.

  net::Event has_unbuilt;  // A collection has been applied with a rollup that is not ready.
  net::Event has_strays;

  // A row to be dealt with: a slot other than the first, a page, or the mark of a spoiled rollup.
  void add_stray(std::string_view key, const Namespace& collection) {
    {
      const std::lock_guard lock(mutex_);
      if (stray_bytes_ > kMaxStrayBytes || !strays_.emplace(key, collection).second) return;
      stray_bytes_ += key.size();
    }
    has_strays.set();
  }

  Rows take_strays() {
    const std::lock_guard lock(mutex_);
    stray_bytes_ = 0;
    return std::exchange(strays_, {});
  }

 private:
  static constexpr std::size_t kMaxStrayBytes = std::size_t{8} << 20;

  std::mutex mutex_;
  Rows strays_;
  std::size_t stray_bytes_ = 0;
};

}  // namespace ostraca::shard
