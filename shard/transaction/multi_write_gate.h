#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "proto/namespace.h"
#include "server/net/sync.h"

namespace ostraca::shard {

// Keeps multi-document writes and the freezing of their collection apart, so that a range that
// changes owner is wholly done or untouched. A second gate does the same for transactions and the
// changes of a collection that they could not survive. Thread-safe.
class MultiWriteGate {
 public:
  // Held by a routed multi-document write, from before it checks the placement to its last stamp.
  class Pass {
   public:
    Pass(MultiWriteGate& gate, const Namespace& name, const void* owner = nullptr);
    // One that an earlier primary gave out; it does not wait.
    Pass(MultiWriteGate& gate, const Namespace& name, std::adopt_lock_t);
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    void disown();

   private:
    MultiWriteGate& gate_;
    std::string name_;
    const void* owner_ = nullptr;
  };

  // Waits for the running writes and holds new ones back. Keep it until the freeze is applied.
  class Closure {
   public:
    Closure(MultiWriteGate& gate, const Namespace& name);
    Closure(MultiWriteGate& gate, const Namespace& name, std::defer_lock_t);  // Does not wait.
    ~Closure();
    Closure(const Closure&) = delete;
    Closure& operator=(const Closure&) = delete;

    bool wait(net::Deadline deadline);  // False if passes are left at the deadline.
    const std::string& name() const { return name_; }

   private:
    MultiWriteGate& gate_;
    std::string name_;
  };

  std::vector<const void*> owners(const Namespace& name);  // Of its passes.
  std::vector<Namespace> names_in_use(std::string_view database);

 private:
  struct Users {
    std::vector<const void*> passes;  // Their owners.
    int closures = 0;
  };

  void leave(const std::string& name, FunctionRef<void(Users&)> remove);

  std::mutex mutex_;
  net::Condition changed_;
  std::map<std::string, Users> users_;
};

}  // namespace ostraca::shard
