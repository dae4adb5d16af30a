#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace ostraca::shard {

// A 64-bit hash of what is locked. A collision only makes one writer wait for another.
enum class LockId : std::uint64_t {};

// Exclusive locks on records and unique-index values. No one waits while holding any, so there is
// no deadlock. Thread-safe.
class LockTable {
 public:
  struct Holder {
    const void* writer = nullptr;
    std::uint64_t step = 0;
    bool operator==(const Holder&) const = default;
  };
  enum class Attempt { kAcquired, kAlreadyHeld, kBusy };

  LockTable();
  ~LockTable();

  static LockId id_of(std::string_view key);

  Attempt try_lock(LockId id, Holder holder);
  void unlock(std::span<const LockId> ids);
  // The lock may have been taken again by the time this returns.
  void wait_until_free(LockId id);

 private:
  struct Stripe;
  Stripe& stripe_of(LockId id);

  std::unique_ptr<Stripe[]> stripes_;
};

}  // namespace ostraca::shard
