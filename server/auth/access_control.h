#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "server/auth/membership.h"
#include "server/net/sync.h"

namespace ostraca::auth {

// Counts the changes to users and roles that a process has heard of.
enum class Generation : std::uint64_t {};

// What a process knows of users. Thread-safe.
//
// A connection holds its User and the generation at which that was read, so a request costs one
// comparison. Any change to any user or role starts a new generation: a member hears of it from its
// applier, and a router from the config servers.
class AccessControl {
 public:
  AccessControl(Server& server, const Options& options);

  // Without it, users can still be made and can log in, but nobody has to.
  bool is_enforced() const { return is_enforced_; }
  const Membership& membership() const { return membership_; }

  Generation generation() const { return generation_.load(std::memory_order_acquire); }
  void forget_users();  // Does not suspend.
  // Returns at the deadline, or once the generation is another.
  void await_change(Generation known, net::Deadline deadline);

  // Null if there is none. It is no older than a generation that was read before the call.
  std::shared_ptr<const User> find_user(const Name& name);
  // Once true it stays so, lest dropping the last user open the localhost exception.
  bool has_had_users_or_roles();

  net::Mutex& editing() { return editing_; }  // See Editor.

 private:
  Server& server_;
  const bool is_enforced_;
  const Membership membership_;
  net::Mutex editing_;
  std::atomic<bool> has_had_any_ = false;

  // Every request reads it, so it shares its cache line with nothing that logins write.
  alignas(64) std::atomic<Generation> generation_{};
  alignas(64) std::mutex mutex_;
  net::Condition changed_;
  std::map<Name, std::shared_ptr<const User>> users_;
};

}  // namespace ostraca::auth
