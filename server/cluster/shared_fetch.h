#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "proto/error.h"
#include "server/net/sync.h"

namespace ostraca::cluster {

// Lets the tasks that want the same thing fetched share one fetch. Thread-safe.
class SharedFetch {
 public:
  // Returns, or throws, as did a fetch of `name` that *began after this call*: one that was already
  // running could miss a change that the caller knows of. Fetches of one name never overlap.
  void run(const std::string& name, FunctionRef<void()> fetch);

 private:
  struct Progress {
    std::size_t users = 0;
    bool running = false;
    std::uint64_t last_begun = 0;
    std::uint64_t last_finished = 0;
    std::optional<Error> error;  // Of the last that finished.
    net::Condition changed;
  };

  static void lead(Progress& progress, net::Condition::Lock& lock, FunctionRef<void()> fetch);

  std::mutex mutex_;
  std::map<std::string, Progress> by_name_;
};

}  // namespace ostraca::cluster
