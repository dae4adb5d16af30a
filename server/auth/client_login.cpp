#include "server/auth/client_login.h"

#include <algorithm>
#include <array>

#include "proto/fields.h"
#include "server/auth/scram.h"

namespace ostraca::auth {
namespace {

// Each start of a node brings a new salt.
constexpr std::size_t kMaxRememberedKeys = 1024;

std::string_view payload_of(DocumentView reply) {
  return Fields(reply, "reply").required("payload", Type::kBinary).bytes();
}

}  // namespace

void PasswordLogin::log_in(Exchange exchange) {
  const Mechanism mechanism = mechanism_ ? *mechanism_ : choose_mechanism(exchange);
  ScramClient client(mechanism, user_.name);
  const Document challenge =
      exchange(user_.database, Document{{"saslStart", 1},
                                        {"mechanism", name_of(mechanism)},
                                        {"payload", Binary{client.greet()}},
                                        {"options", Document{{"skipEmptyExchange", true}}}});
  const auto answer = [&](std::string_view payload) {
    return exchange(user_.database, Document{{"saslContinue", 1},
                                             {"conversationId", challenge["conversationId"]},
                                             {"payload", Binary{payload}}});
  };
  const Document verdict = answer(client.prove(
      payload_of(challenge), [this](const Salting& salting) { return keys_for(salting); }));
  client.verify(payload_of(verdict));
  if (!verdict["done"].truthy()) answer("");
}

Mechanism PasswordLogin::choose_mechanism(Exchange exchange) const {
  const Document hello =
      exchange(kAdminDatabase, Document{{"hello", 1}, {"saslSupportedMechs", user_.id()}});
  const std::vector<std::string_view> names = Fields(hello, "hello").strings("saslSupportedMechs");
  const bool only_old = std::ranges::equal(names, std::array{name_of(Mechanism::kScramSha1)});
  return only_old ? Mechanism::kScramSha1 : Mechanism::kScramSha256;
}

ClientKeys PasswordLogin::keys_for(const Salting& salting) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = derived_.find(salting); known != derived_.end()) return known->second;
  }
  ClientKeys keys =
      ClientKeys::derive(salting, prepare_password(salting.mechanism, user_.name, password_));
  const std::lock_guard lock(mutex_);
  if (derived_.size() == kMaxRememberedKeys) derived_.clear();
  derived_.emplace(salting, keys);
  return keys;
}

void log_in_with_certificate(Exchange exchange) {
  exchange(kExternalDatabase,
           Document{{"authenticate", 1}, {"mechanism", name_of(Mechanism::kX509)}});
}

}  // namespace ostraca::auth
