#pragma once

#include <list>
#include <mutex>
#include <string>
#include <string_view>

#include "server/net/sync.h"

namespace ostraca::configsvr {

// Exclusive locks on "database.collection" and on "database", which covers all its collections.
// They are granted in the order of asking. Names of databases that differ only in letter case
// count as one, since only one of them may exist. Thread-safe.
class NameLocks {
  struct Request {
    std::string database;
    std::string collection;  // Empty for the whole database.
  };

 public:
  class Lock {
   public:
    // Joins the queue, without waiting.
    Lock(NameLocks& locks, std::string_view name);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    void wait();  // Until it is granted.

   private:
    NameLocks& locks_;
    std::list<Request>::iterator request_;
  };

 private:
  std::mutex mutex_;
  net::Condition released_;
  std::list<Request> requests_;
};

}  // namespace ostraca::configsvr
