#include "shard/transaction/multi_write_gate.h"

namespace ostraca::shard {

MultiWriteGate::Pass::Pass(MultiWriteGate& gate, const Namespace& name)
    : gate_(gate), name_(name.full()) {
  std::unique_lock lock(gate_.mutex_);
  gate_.changed_.wait_for(lock, [this] {
    const auto users = gate_.users_.find(name_);
    return users == gate_.users_.end() || users->second.closures == 0;
  });
  ++gate_.users_[name_].passes;
}

MultiWriteGate::Pass::~Pass() { gate_.leave(name_, &Users::passes); }

MultiWriteGate::Closure::Closure(MultiWriteGate& gate, const Namespace& name)
    : gate_(gate), name_(name.full()) {
  std::unique_lock lock(gate_.mutex_);
  Users& users = gate_.users_[name_];
  ++users.closures;
  try {
    gate_.changed_.wait_for(lock, [&users] { return users.passes == 0; });
  } catch (...) {
    lock.unlock();
    gate_.leave(name_, &Users::closures);
    throw;
  }
}

MultiWriteGate::Closure::~Closure() { gate_.leave(name_, &Users::closures); }

void MultiWriteGate::leave(const std::string& name, int Users::* count) {
  const std::lock_guard lock(mutex_);
  const auto entry = users_.find(name);
  Users& users = entry->second;
  --(users.*count);
  if (users.passes == 0 && users.closures == 0) users_.erase(entry);
  changed_.notify_all();
}

}  // namespace ostraca::shard
