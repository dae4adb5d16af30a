#include "server/auth/login.h"

#include <utility>

#include "server/log.h"
#include "server/server.h"

namespace ostraca::auth {
namespace {

constexpr std::size_t kMaxPayloadBytes = 8 << 10;
constexpr std::size_t kMaxLoggedNameBytes = 256;

[[noreturn]] void give_reason(std::string_view reason) {
  fail(ErrorCode::kAuthenticationFailed, "{}", reason);
}

}  // namespace

Login& Login::of(const Context& context) {
  Connection& connection = context.connection;
  // The commands of such a connection run side by side, and rely on its staying a node's.
  if (connection.multiplexed) {
    fail(ErrorCode::kProtocolError, "A connection between nodes cannot change its login");
  }
  if (!connection.login) {
    connection.login = std::make_shared<Login>(context.server.access_control(), connection);
  }
  return *connection.login;
}

void Login::reread() {
  const Generation generation = access_control_.generation();
  if (user_ && !user_->is_node) {
    std::shared_ptr<const User> now = access_control_.find_user(user_->name);
    const bool stays = now && now->id.get().identical(user_->id) && now->may_connect(ends());
    become(stays ? std::move(now) : nullptr);
  }
  generation_ = generation;
}

Login::Step Login::start_scram(Mechanism mechanism, std::string_view database,
                               std::string_view payload, bool skips_empty_exchange) {
  attempt_.reset();
  Attempt attempt{.name = {std::string(database)}, .skips_empty_exchange = skips_empty_exchange};
  try {
    if (payload.size() > kMaxPayloadBytes) give_reason("the message is too long");
    ScramServer& scram = attempt.scram.emplace(payload);
    look_up(attempt, {std::string(database), scram.user()});
    std::vector<Credential> credentials = attempt.user->credentials_for(mechanism);
    if (credentials.empty()) give_reason(fmt::format("it has no {} password", name_of(mechanism)));
    Step step{scram.challenge(std::move(credentials))};
    attempt_ = std::move(attempt);
    return step;
  } catch (const Error& reason) {
    refuse(attempt, reason);
  }
}

Login::Step Login::continue_scram(std::string_view payload) {
  if (!attempt_) fail(ErrorCode::kProtocolError, "No SASL conversation has been started");
  Attempt attempt = *std::exchange(attempt_, std::nullopt);
  try {
    Step step{.done = attempt.is_proven || attempt.skips_empty_exchange};
    if (!attempt.is_proven) step.payload = attempt.scram->verify(payload);
    attempt.is_proven = true;
    if (step.done) accept(attempt);
    if (!step.done) attempt_ = attempt;
    return step;
  } catch (const Error& reason) {
    refuse(attempt, reason);
  }
}

void Login::use_certificate(std::string_view database, std::string_view claimed) {
  const std::string& subject = connection_.certificate_subject;
  Attempt attempt{.name = {std::string(database), subject}};
  try {
    if (database != kExternalDatabase) give_reason("a certificate logs in only on $external");
    if (subject.empty()) give_reason("the client has shown no verified certificate");
    if (!claimed.empty() && claimed != subject) give_reason("the client claims another name");
    const bool is_node = access_control_.membership().includes(subject);
    look_up(attempt, is_node ? node_user_name() : attempt.name);
    accept(attempt);
  } catch (const Error& reason) {
    refuse(attempt, reason);
  }
}

void Login::look_up(Attempt& attempt, Name name) {
  attempt.name = std::move(name);
  attempt.generation = access_control_.generation();
  attempt.user = access_control_.find_user(attempt.name);
  if (!attempt.user) give_reason("there is no such user");
}

void Login::accept(const Attempt& attempt) {
  if (user_ && user_->name != attempt.name) give_reason("another user has the connection");
  if (!attempt.user->may_connect(ends())) give_reason("its authenticationRestrictions are not met");
  become(attempt.user);
  generation_ = attempt.generation;
  log::debug("{} logged in from {}", attempt.name.text(), connection_.peer);
}

void Login::become(std::shared_ptr<const User> user) {
  former_user_ = std::exchange(user_, std::move(user));
  connection_.logged_in = user_ != nullptr;
}

void Login::refuse(const Attempt& attempt, const Error& reason) const {
  // A driver tries again if the users could not be read, but not after a wrong password.
  net::check_interrupt();
  const ErrorCode code = reason.code();
  if (is_retryable(code) || code == ErrorCode::kFailedToSatisfyReadPreference) throw reason;
  log::info("The login of {} from {} failed: {}",
            attempt.name.text().substr(0, kMaxLoggedNameBytes), connection_.peer, reason.what());
  fail(ErrorCode::kAuthenticationFailed, "Authentication failed.");
}

}  // namespace ostraca::auth
