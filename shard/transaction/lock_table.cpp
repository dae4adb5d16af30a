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
  if (entry->second == holder) return Attempt::kAlreadyHeld;
  const std::atomic<bool>* open = entry->second.open;
  return open != nullptr && *open ? Attempt::kTakenByTransaction : Attempt::kBusy;
}

void LockTable::seize(LockId id, Holder holder) {
  Stripe& stripe = stripe_of(id);
  const std::lock_guard lock(stripe.mutex);
  stripe.holders[id] = holder;
}

void LockTable::unlock(std::span<const LockId> ids, const void* writer) {
  for (const LockId id : ids) {
    Stripe& stripe = stripe_of(id);
    const std::lock_guard lock(stripe.mutex);
    const auto held = stripe.holders.find(id);
    if (held == stripe.holders.end() || held->second.writer != writer) continue;
    stripe.holders.erase(held);
    stripe.released.notify_all();
  }
}

bool LockTable::wait_until_free(LockId id, net::Deadline deadline) {
  Stripe& stripe = stripe_of(id);
  std::unique_lock lock(stripe.mutex);
  return stripe.released.wait_for(lock, [&] { return !stripe.holders.contains(id); }, deadline);
}

}  // namespace ostraca::shard
