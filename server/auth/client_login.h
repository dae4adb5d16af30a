#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "server/auth/credential.h"
#include "server/auth/names.h"
#include "server/net/introduction.h"

// The client's side of a login, for nodes and for the ostraca program. Failures throw Error.
namespace ostraca::auth {

using net::Exchange;

// It remembers what it has derived, so only the first login to a server is slow. Thread-safe.
class PasswordLogin {
 public:
  // Without a mechanism, each login asks the server which the user has.
  PasswordLogin(Name user, std::string password, std::optional<Mechanism> mechanism)
      : user_(std::move(user)), password_(std::move(password)), mechanism_(mechanism) {}

  void log_in(Exchange exchange);

 private:
  Mechanism choose_mechanism(Exchange exchange) const;
  ClientKeys keys_for(const Salting& salting);

  const Name user_;
  const std::string password_;
  const std::optional<Mechanism> mechanism_;
  std::mutex mutex_;
  std::map<Salting, ClientKeys> derived_;
};

// As whoever the connection's TLS certificate names.
void log_in_with_certificate(Exchange exchange);

}  // namespace ostraca::auth
