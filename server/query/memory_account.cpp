#include "server/query/memory_account.h"

#include <algorithm>

#include "proto/error.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kStepBytes = std::size_t{128} << 10;
// Spilling in smaller pieces would cost far more time than it saves memory.
constexpr std::size_t kAlwaysVitalBytes = std::size_t{1} << 20;

std::size_t share(std::size_t limit, Need need) { return need == Need::kVital ? limit : limit / 2; }

std::size_t left(std::size_t limit, std::size_t used) { return limit - std::min(limit, used); }

bool add_within(std::atomic<std::size_t>& total, std::size_t bytes, std::size_t limit) {
  std::size_t used = total;
  while (bytes <= left(limit, used)) {
    if (total.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

}  // namespace

std::size_t MemoryAccount::room(Need need) const {
  return std::min(left(share(limits_.own_bytes, need), used_bytes_),
                  left(share(limits_.node_bytes, need), node_total_));
}

bool MemoryAccount::try_add(std::size_t bytes, Need need) {
  if (!add_within(used_bytes_, bytes, share(limits_.own_bytes, need))) return false;
  if (add_within(node_total_, bytes, share(limits_.node_bytes, need))) return true;
  used_bytes_ -= bytes;
  return false;
}

void MemoryAccount::remove(std::size_t bytes) {
  used_bytes_ -= bytes;
  node_total_ -= bytes;
}

void MemoryAccount::fail_full(std::string_view owner) const {
  if (left(limits_.own_bytes, used_bytes_) < left(limits_.node_bytes, node_total_)) {
    fail(ErrorCode::kExceededMemoryLimit,
         "{} cannot grow: the query's stages together may hold {} bytes (queryMemoryBytes)", owner,
         limits_.own_bytes);
  }
  fail(ErrorCode::kExceededMemoryLimit,
       "{} cannot grow: this node's queries and open cursors together may hold {} bytes "
       "(allQueriesMemoryBytes)",
       owner, limits_.node_bytes);
}

bool MemoryClaim::grow(std::size_t bytes, Need need) {
  if (account_ == nullptr) return true;
  const std::size_t more = bytes - kUncountedBytes - counted_bytes_ + kStepBytes;
  if (!account_->try_add(more, bytes <= kAlwaysVitalBytes ? Need::kVital : need)) return false;
  counted_bytes_ += more;
  return true;
}

}  // namespace ostraca::query
