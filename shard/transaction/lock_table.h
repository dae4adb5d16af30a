#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "server/net/task.h"

namespace ostraca::shard {

// A 64-bit hash of what is locked. A collision only makes one writer wait for another.
enum class LockId : std::uint64_t {};

// Exclusive locks on records and unique-index values. Only a transaction waits while holding any,
// and then briefly, so there is no deadlock. Thread-safe.
class LockTable {
 public:
  struct Holder {
    const void* writer = nullptr;
    std::uint64_t step = 0;
    const std::atomic<bool>* open = nullptr;  // For a transaction: it has yet to begin its commit.
    bool operator==(const Holder&) const = default;
  };
  enum class Attempt { kAcquired, kAlreadyHeld, kBusy, kTakenByTransaction };

  LockTable();
  ~LockTable();

  static LockId id_of(std::string_view key);

  Attempt try_lock(LockId id, Holder holder);
  void seize(LockId id, Holder holder);  // From whoever has it.
  void unlock(std::span<const LockId> ids, const void* writer);
  // False at the deadline. The lock may have been taken again by the time this returns.
  bool wait_until_free(LockId id, net::Deadline deadline = net::kNever);

 private:
  struct Stripe;
  Stripe& stripe_of(LockId id);

  std::unique_ptr<Stripe[]> stripes_;
};

}  // namespace ostraca::shard
