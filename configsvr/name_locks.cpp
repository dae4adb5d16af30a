#include "configsvr/name_locks.h"

#include <algorithm>

#include "proto/namespace.h"

namespace ostraca::configsvr {

bool NameLocks::Request::conflicts_with(const Request& other) const {
  if (database == kClusterLock || other.database == kClusterLock) return true;
  if (database != other.database) return false;
  if (collection.empty() || other.collection.empty()) return true;
  return collection == other.collection &&
         (shards.empty() || other.shards.empty() ||
          std::ranges::find_first_of(shards, other.shards) != shards.end());
}

NameLocks::Lock::Lock(NameLocks& locks, std::string_view name, std::vector<std::string> shards)
    : locks_(locks) {
  const std::size_t dot = std::min(name.find('.'), name.size());
  const std::lock_guard lock(locks_.mutex_);
  request_ = locks_.requests_.insert(locks_.requests_.end(),
                                     {fold_case(name.substr(0, dot)), std::string(name.substr(dot)),
                                      std::move(shards), ++locks_.last_number_});
}

NameLocks::Lock::~Lock() {
  const std::lock_guard lock(locks_.mutex_);
  locks_.requests_.erase(request_);
  locks_.released_.notify_all();
}

bool NameLocks::Lock::wait(net::Deadline deadline) {
  const auto conflicts = [this](const Request& other) { return request_->conflicts_with(other); };
  std::unique_lock lock(locks_.mutex_);
  return locks_.released_.wait_for(
      lock, [&] { return std::none_of(locks_.requests_.begin(), request_, conflicts); }, deadline);
}

bool NameLocks::outwait(net::Deadline deadline) {
  std::unique_lock lock(mutex_);
  const auto is_earlier = [last = last_number_](const Request& request) {
    return request.number <= last && !request.database.starts_with('$');
  };
  return released_.wait_for(
      lock, [&] { return std::ranges::none_of(requests_, is_earlier); }, deadline);
}

}  // namespace ostraca::configsvr
