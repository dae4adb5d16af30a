#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "server/cluster/key_hold_message.h"
#include "server/net/sync.h"

namespace ostraca::shard {

class Engine;
class Transaction;

// The shard's side of cluster::HoldKeys. Whoever would take documents away never waits here, since
// it may have locks that a holder needs. It is refused, and new holds then wait for its next try,
// so that neither side starves. Thread-safe.
class KeyHolds {
 public:
  void serve(Engine& engine, const cluster::HoldKeys& request);

  // For a transaction that hands a document to another shard. Throws Error(LockTimeout).
  void begin_hand_over(const Namespace& name, Transaction& transaction);
  // Whether there is no hold. None can be taken while the gate of multi-document writes is closed.
  bool admits_placement_change(const Namespace& name);

 private:
  struct Hold {
    std::uint64_t term = 0;
    net::Deadline expires;
  };
  struct Users {
    std::map<Uuid, Hold> holds;
    int hand_overs = 0;          // Of open transactions.
    net::Deadline wanted_until;  // By someone who was refused.
  };

  void take(Engine& engine, const cluster::HoldKeys& request);
  bool try_add(Engine& engine, const cluster::HoldKeys& request, std::uint64_t term);
  // These need the mutex.
  bool admit(Users& users);
  void forget_if_unused(const std::string& name);

  std::mutex mutex_;
  net::Condition changed_;
  std::map<std::string, Users> users_;
};

}  // namespace ostraca::shard
