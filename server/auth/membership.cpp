#include "server/auth/membership.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <set>

#include "proto/error.h"
#include "server/auth/caller.h"
#include "server/auth/client_login.h"
#include "server/auth/key_file.h"
#include "server/log.h"
#include "server/net/introduction.h"
#include "server/net/task.h"
#include "server/net/tls.h"

namespace ostraca::auth {
namespace {

constexpr std::chrono::seconds kWarningPeriod{10};
constexpr int kKeyIterations = 15'000;
constexpr std::string_view kOrganizationAttributes[] = {"O=", "OU=", "DC="};

// In RFC 2253's form, a comma or a plus ends an attribute, unless a backslash escapes it.
std::multiset<std::string> organization_of(std::string_view subject) {
  std::multiset<std::string> attributes;
  for (std::size_t start = 0, end = 0; start < subject.size(); start = ++end) {
    while (end < subject.size() && subject[end] != ',' && subject[end] != '+') {
      end += subject[end] == '\\' ? 2 : 1;
    }
    const std::string_view attribute = subject.substr(start, end - start);
    const auto begins_it = [=](std::string_view type) { return attribute.starts_with(type); };
    if (std::ranges::any_of(kOrganizationAttributes, begins_it)) attributes.emplace(attribute);
  }
  return attributes;
}

std::shared_ptr<const User> make_node_user(const std::vector<std::string>& keys) {
  User user{.name = node_user_name(), .is_node = true};
  const Salting salting = Salting::generate(Mechanism::kScramSha256, kKeyIterations);
  for (const std::string& key : keys) user.credentials.push_back(Credential::derive(salting, key));
  user.grants.privileges.add({Resource::Kind::kAnything}, {Action::kAnyAction});
  user.caller = Caller::describe(user.name, {});
  return std::make_shared<const User>(std::move(user));
}

void log_in_with_any(std::list<PasswordLogin>& logins, Exchange exchange) {
  for (PasswordLogin& login : logins) {
    try {
      return login.log_in(exchange);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kAuthenticationFailed) throw;
    }
  }
  // Callers take this for a node that is down, and keep trying without a word.
  static std::atomic<net::Deadline> quiet_until;
  if (const net::Deadline now = net::Clock::now(); now >= quiet_until.load()) {
    quiet_until = now + kWarningPeriod;
    log::warning("Another node refused this one's login; both must have the same --keyFile");
  }
  fail(ErrorCode::kAuthenticationFailed, "the two nodes do not have the same --keyFile");
}

}  // namespace

Name node_user_name() { return {"local", "__system"}; }

void log_in_to_nodes_with(const std::vector<std::string>& keys) {
  const auto logins = std::make_shared<std::list<PasswordLogin>>();
  for (const std::string& key : keys) {
    logins->emplace_back(node_user_name(), key, Mechanism::kScramSha256);
  }
  net::set_introduction([logins](Exchange exchange) { log_in_with_any(*logins, exchange); });
}

void log_in_to_nodes_with_certificate() { net::set_introduction(log_in_with_certificate); }

Membership::Membership(const Options& options)
    : accepts_certificates_(options.cluster_auth_mode > ClusterAuthMode::kKeyFile) {
  const ClusterAuthMode mode = options.cluster_auth_mode;
  if (accepts_certificates_ && organization_of(net::own_certificate_subject()).empty()) {
    fail(ErrorCode::kInvalidOptions,
         "--clusterAuthMode needs a certificate whose subject has an O, an OU or a DC");
  }
  std::vector<std::string> keys;
  if (mode != ClusterAuthMode::kNone && mode != ClusterAuthMode::kX509) {
    keys = read_key_file(options.key_file);
  }
  node_user_ = make_node_user(keys);
  if (mode >= ClusterAuthMode::kSendX509) {
    log_in_to_nodes_with_certificate();
  } else if (!keys.empty()) {
    log_in_to_nodes_with(keys);
  }
}

bool Membership::includes(std::string_view subject) const {
  if (!accepts_certificates_) return false;
  const std::multiset<std::string> theirs = organization_of(subject);
  return !theirs.empty() && theirs == organization_of(net::own_certificate_subject());
}

}  // namespace ostraca::auth
