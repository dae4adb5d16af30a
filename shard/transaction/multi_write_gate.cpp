#include "shard/transaction/multi_write_gate.h"

#include <algorithm>

namespace ostraca::shard {

MultiWriteGate::Pass::Pass(MultiWriteGate& gate, const Namespace& name, const void* owner)
    : gate_(gate), name_(name.full()), owner_(owner) {
  std::unique_lock lock(gate_.mutex_);
  gate_.changed_.wait_for(lock, [this] {
    const auto users = gate_.users_.find(name_);
    return users == gate_.users_.end() || users->second.closures == 0;
  });
  gate_.users_[name_].passes.push_back(owner_);
}

MultiWriteGate::Pass::Pass(MultiWriteGate& gate, const Namespace& name, std::adopt_lock_t)
    : gate_(gate), name_(name.full()) {
  const std::lock_guard lock(gate_.mutex_);
  gate_.users_[name_].passes.push_back(owner_);
}

MultiWriteGate::Pass::~Pass() {
  gate_.leave(
      name_, [this](Users& users) { users.passes.erase(std::ranges::find(users.passes, owner_)); });
}

void MultiWriteGate::Pass::disown() {
  const std::lock_guard lock(gate_.mutex_);
  *std::ranges::find(gate_.users_[name_].passes, owner_) = nullptr;
  owner_ = nullptr;
}

MultiWriteGate::Closure::Closure(MultiWriteGate& gate, const Namespace& name)
    : Closure(gate, name, std::defer_lock) {
  wait(net::kNever);
}

MultiWriteGate::Closure::Closure(MultiWriteGate& gate, const Namespace& name, std::defer_lock_t)
    : gate_(gate), name_(name.full()) {
  const std::lock_guard lock(gate_.mutex_);
  ++gate_.users_[name_].closures;
}

MultiWriteGate::Closure::~Closure() {
  gate_.leave(name_, [](Users& users) { --users.closures; });
}

bool MultiWriteGate::Closure::wait(net::Deadline deadline) {
  std::unique_lock lock(gate_.mutex_);
  const Users& users = gate_.users_[name_];
  return gate_.changed_.wait_for(lock, [&users] { return users.passes.empty(); }, deadline);
}

std::vector<const void*> MultiWriteGate::owners(const Namespace& name) {
  const std::lock_guard lock(mutex_);
  const auto found = users_.find(name.full());
  return found == users_.end() ? std::vector<const void*>() : found->second.passes;
}

std::vector<Namespace> MultiWriteGate::names_in_use(std::string_view database) {
  const std::string prefix = std::string(database) + '.';
  const std::lock_guard lock(mutex_);
  std::vector<Namespace> names;
  for (auto user = users_.lower_bound(prefix);
       user != users_.end() && user->first.starts_with(prefix); ++user) {
    names.push_back(Namespace::parse(user->first));
  }
  return names;
}

void MultiWriteGate::leave(const std::string& name, FunctionRef<void(Users&)> remove) {
  const std::lock_guard lock(mutex_);
  const auto entry = users_.find(name);
  Users& users = entry->second;
  remove(users);
  if (users.passes.empty() && users.closures == 0) users_.erase(entry);
  changed_.notify_all();
}

}  // namespace ostraca::shard
