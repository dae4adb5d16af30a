#include "shard/transaction/lock_table.h"

#include <xxhash.h>

#include <boost/unordered/unordered_flat_map.hpp>

#include "server/net/sync.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kStripes = 64;
constexpr std::size_t kCacheLineBytes = 64;

}  // namespace

struct alignas(kCacheLineBytes) LockTable::Stripe {
  std::mutex mutex;
  net::Condition released;
  boost::unordered_flat_map<LockId, Holder> holders;
};

LockTable::LockTable() : stripes_(std::make_unique<Stripe[]>(kStripes)) {}
LockTable::~LockTable() = default;

LockId LockTable::id_of(std::string_view key) {
  return LockId{XXH3_64bits(key.data(), key.size())};
}

LockTable::Stripe& LockTable::stripe_of(LockId id) {
  return stripes_[static_cast<std::uint64_t>(id) % kStripes];
}

LockTable::Attempt LockTable::try_lock(LockId id, Holder holder) {
  Stripe& stripe = stripe_of(id);
  const std::lock_guard lock(stripe.mutex);
  const auto [entry, added] = stripe.holders.try_emplace(id, holder);
  if (added) return Attempt::kAcquired;
  return entry->second == holder ? Attempt::kAlreadyHeld : Attempt::kBusy;
}

void LockTable::unlock(std::span<const LockId> ids) {
  for (const LockId id : ids) {
    Stripe& stripe = stripe_of(id);
    const std::lock_guard lock(stripe.mutex);
    stripe.holders.erase(id);
    stripe.released.notify_all();
  }
}

void LockTable::wait_until_free(LockId id) {
  Stripe& stripe = stripe_of(id);
  std::unique_lock lock(stripe.mutex);
  stripe.released.wait_for(lock, [&] { return !stripe.holders.contains(id); });
}

}  // namespace ostraca::shard
