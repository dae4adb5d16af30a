#pragma once

#include <map>
#include <mutex>
#include <string>

#include "proto/namespace.h"
#include "server/net/sync.h"

namespace ostraca::shard {

// Keeps multi-document writes and the freezing of their collection apart, so that a range that
// changes owner is wholly done or untouched. Thread-safe.
class MultiWriteGate {
 public:
  // Held by a routed multi-document write, from before it checks the placement to its last stamp.
  class Pass {
   public:
    Pass(MultiWriteGate& gate, const Namespace& name);
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

   private:
    MultiWriteGate& gate_;
    std::string name_;
  };

  // Waits for the running writes and holds new ones back. Keep it until the freeze is applied.
  class Closure {
   public:
    Closure(MultiWriteGate& gate, const Namespace& name);
    ~Closure();
    Closure(const Closure&) = delete;
    Closure& operator=(const Closure&) = delete;

   private:
    MultiWriteGate& gate_;
    std::string name_;
  };

 private:
  struct Users {
    int passes = 0;
    int closures = 0;
  };

  void leave(const std::string& name, int Users::* count);

  std::mutex mutex_;
  net::Condition changed_;
  std::map<std::string, Users> users_;
};

}  // namespace ostraca::shard
