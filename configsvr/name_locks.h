#pragma once

#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "server/net/sync.h"

namespace ostraca::configsvr {

// No database can have these names. The first guards the list of shards and their zones, and the
// second covers all other names.
inline constexpr std::string_view kShardsLock = "$shards";
inline constexpr std::string_view kClusterLock = "$cluster";

// Exclusive locks on "database.collection" and on "database", which covers all its collections.
// They are granted in the order of asking. Names of databases that differ only in letter case
// count as one, since only one of them may exist. Locks on one collection that name shards conflict
// only if they name the same one. Thread-safe.
class NameLocks {
  struct Request {
    std::string database;
    std::string collection;  // Empty for the whole database.
    std::vector<std::string> shards;
    std::uint64_t number = 0;

    bool conflicts_with(const Request& other) const;
  };

 public:
  class Lock {
   public:
    // Joins the queue, without waiting.
    Lock(NameLocks& locks, std::string_view name, std::vector<std::string> shards);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    bool wait(net::Deadline deadline);  // Until it is granted, or false.

   private:
    NameLocks& locks_;
    std::list<Request>::iterator request_;
  };

  // Waits until the locks on databases and collections that have been asked for are released. It
  // holds up no later one. False at the deadline.
  bool outwait(net::Deadline deadline);

 private:
  std::mutex mutex_;
  net::Condition released_;
  std::list<Request> requests_;
  std::uint64_t last_number_ = 0;
};

}  // namespace ostraca::configsvr
