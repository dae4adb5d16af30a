#include "configsvr/name_locks.h"

#include <algorithm>

#include "proto/namespace.h"

namespace ostraca::configsvr {

NameLocks::Lock::Lock(NameLocks& locks, std::string_view name) : locks_(locks) {
  const std::size_t dot = std::min(name.find('.'), name.size());
  const std::lock_guard lock(locks_.mutex_);
  request_ = locks_.requests_.insert(
      locks_.requests_.end(), {fold_case(name.substr(0, dot)), std::string(name.substr(dot))});
}

NameLocks::Lock::~Lock() {
  const std::lock_guard lock(locks_.mutex_);
  locks_.requests_.erase(request_);
  locks_.released_.notify_all();
}

void NameLocks::Lock::wait() {
  const auto conflicts = [&mine = *request_](const Request& other) {
    return other.database == mine.database && (other.collection == mine.collection ||
                                               other.collection.empty() || mine.collection.empty());
  };
  std::unique_lock lock(locks_.mutex_);
  locks_.released_.wait_for(
      lock, [&] { return std::none_of(locks_.requests_.begin(), request_, conflicts); });
}

}  // namespace ostraca::configsvr
