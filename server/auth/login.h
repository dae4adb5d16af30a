#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/auth/access_control.h"
#include "server/auth/scram.h"
#include "server/commands/context.h"

namespace ostraca::auth {

// Who a connection is, and the login that it has under way. Only the connection's fiber uses it.
//
// Every refusal is the same Error(AuthenticationFailed) to the client; the log has the reason.
class Login {
 public:
  Login(AccessControl& access_control, Connection& connection)
      : access_control_(access_control), connection_(connection) {}

  static Login& of(const Context& context);  // Makes it if need be.

  // Null unless logged in. It lasts until the next command begins.
  const User* user() const { return user_.get(); }
  // Takes in any change to the user, which may end the login.
  void refresh() {
    if (generation_ != access_control_.generation()) reread();
  }
  void reread();
  void log_out() { become(nullptr); }

  struct Step {
    std::string payload;
    bool done = false;
  };
  Step start_scram(Mechanism mechanism, std::string_view database, std::string_view payload,
                   bool skips_empty_exchange);
  // Throws Error(ProtocolError) if none has been started.
  Step continue_scram(std::string_view payload);
  void abandon_scram() { attempt_.reset(); }
  // `claimed` is the name that the client gave, if any.
  void use_certificate(std::string_view database, std::string_view claimed);

 private:
  struct Attempt {
    Name name;
    Generation generation{};
    std::shared_ptr<const User> user;
    std::optional<ScramServer> scram;
    bool skips_empty_exchange = false;
    bool is_proven = false;
  };

  void look_up(Attempt& attempt, Name name);
  void accept(const Attempt& attempt);
  void become(std::shared_ptr<const User> user);
  [[noreturn]] void refuse(const Attempt& attempt, const Error& reason) const;
  Ends ends() const { return {connection_.peer, connection_.local_address}; }

  AccessControl& access_control_;
  Connection& connection_;
  std::shared_ptr<const User> user_;
  Generation generation_{};
  std::shared_ptr<const User> former_user_;  // The running command may still refer to it.
  std::optional<Attempt> attempt_;
};

// Null unless the connection has logged in.
inline const User* user_of(const Connection& connection) {
  return connection.login ? connection.login->user() : nullptr;
}

}  // namespace ostraca::auth
