#include "server/auth/access_control.h"

#include "server/auth/store.h"

namespace ostraca::auth {

AccessControl::AccessControl(Server& server, const Options& options)
    : server_(server), is_enforced_(options.access_control), membership_(options) {}

void AccessControl::forget_users() {
  const std::lock_guard lock(mutex_);
  users_.clear();
  generation_ = Generation{static_cast<std::uint64_t>(generation()) + 1};
  changed_.notify_all();
}

void AccessControl::await_change(Generation known, net::Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, [&] { return generation() != known; }, deadline);
}

std::shared_ptr<const User> AccessControl::find_user(const Name& name) {
  if (name == membership_.node_user()->name) return membership_.node_user();
  std::unique_lock lock(mutex_);
  if (const auto known = users_.find(name); known != users_.end()) return known->second;
  const Generation before = generation();
  lock.unlock();
  std::shared_ptr<const User> user = User::read(server_, name);
  if (user) has_had_any_ = true;
  lock.lock();
  // Only a process that enforces access control listens for changes.
  if (user && is_enforced_ && generation() == before) users_.emplace(name, user);
  return user;
}

bool AccessControl::has_had_users_or_roles() {
  const auto has_any = [this](Kind kind) {
    return !read_documents(server_, collection_of(kind), {}, 1).empty();
  };
  if (!has_had_any_ && (has_any(Kind::kUser) || has_any(Kind::kRole))) has_had_any_ = true;
  return has_had_any_;
}

}  // namespace ostraca::auth
