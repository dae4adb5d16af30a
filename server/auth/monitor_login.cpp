#include "server/auth/monitor_login.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "server/auth/access_control.h"
#include "server/log.h"
#include "server/net/sync.h"
#include "server/parameters.h"
#include "server/server.h"

namespace ostraca::auth {
namespace {

constexpr Action kMonitoring[] = {Action::kServerStatus, Action::kInprog, Action::kListShards,
                                  Action::kReplSetGetStatus};
constexpr std::size_t kMaxLoggedNameBytes = 256;

// Checking a password is slow by design, and HTTP shows it with every request.
class ProvenPasswords {
 public:
  bool check(const Credential& credential, std::string_view user, std::string_view password) {
    const Mechanism mechanism = credential.salting.mechanism;
    const std::string token = hmac(mechanism, secret_ + credential.stored_key, password);
    std::unique_lock lock(mutex_);
    if (tokens_.contains(token)) return true;
    lock.unlock();
    if (!matches(credential, user, password)) return false;
    lock.lock();
    if (tokens_.size() == kMaxTokens) tokens_.clear();
    tokens_.insert(token);
    return true;
  }

 private:
  static constexpr std::size_t kMaxTokens = 1024;

  bool matches(const Credential& credential, std::string_view user, std::string_view password) {
    std::string prepared;
    try {
      prepared = prepare_password(credential.salting.mechanism, user, password);
    } catch (const Error&) {
      return false;  // No user can have such a password.
    }
    // Strangers can ask for this work, and must not get more than one core or one worker.
    const std::lock_guard turn(deriving_);
    return same_secret(Credential::derive(credential.salting, prepared).stored_key,
                       credential.stored_key);
  }

  const std::string secret_ = random_bytes(16);
  net::Mutex deriving_;
  std::mutex mutex_;
  std::set<std::string> tokens_;
};

std::shared_ptr<const User> find_user(AccessControl& access_control, std::string_view text) {
  std::shared_ptr<const User> user =
      access_control.find_user({std::string(kAdminDatabase), std::string(text)});
  const std::size_t dot = text.find('.');
  if (user || dot == std::string_view::npos) return user;
  return access_control.find_user(
      {std::string(text.substr(0, dot)), std::string(text.substr(dot + 1))});
}

bool is_authentic(Server& server, const User& user, const MonitorLogin& login) {
  static ProvenPasswords proven;
  const unsigned enabled = server.parameters().mechanisms;
  const auto usable = std::find_if(user.credentials.rbegin(), user.credentials.rend(),
                                   [=](const Credential& credential) {
                                     return (enabled & bit_of(credential.salting.mechanism)) != 0;
                                   });
  return !user.is_node && usable != user.credentials.rend() &&
         proven.check(*usable, user.name.name, login.password) &&
         user.may_connect({login.peer, login.local_address});
}

}  // namespace

MonitorVerdict check_monitor_login(Server& server, const MonitorLogin& login) {
  AccessControl& access_control = server.access_control();
  if (!access_control.is_enforced()) return MonitorVerdict::kAllowed;
  const std::shared_ptr<const User> user = find_user(access_control, login.user);
  if (!user || !is_authentic(server, *user, login)) {
    log::info("The HTTP login of {} from {} failed", login.user.substr(0, kMaxLoggedNameBytes),
              login.peer);
    return MonitorVerdict::kWrongCredentials;
  }
  const bool may_monitor = std::ranges::all_of(kMonitoring, [&](Action action) {
    return user->grants.privileges.allows(action, Resource::cluster());
  });
  return may_monitor ? MonitorVerdict::kAllowed : MonitorVerdict::kLacksPrivilege;
}

}  // namespace ostraca::auth
