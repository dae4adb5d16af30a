#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/function_ref.h"
#include "server/auth/credential.h"

// The two sides of a SCRAM conversation, with no I/O. Each side proves itself to the other.
// Whatever goes wrong throws Error(AuthenticationFailed), whose message holds no secret.
namespace ostraca::auth {

class ScramServer {
 public:
  explicit ScramServer(std::string_view client_first);

  const std::string& user() const { return user_; }
  // The client may match any of the credentials, which share one salting.
  std::string challenge(std::vector<Credential> credentials);
  std::string verify(std::string_view client_final) const;

 private:
  std::string header_;
  std::string user_;
  std::string nonce_;
  std::string transcript_;
  std::vector<Credential> credentials_;
};

class ScramClient {
 public:
  ScramClient(Mechanism mechanism, std::string_view user);

  std::string greet() const;
  std::string prove(std::string_view server_first,
                    FunctionRef<ClientKeys(const Salting&)> find_keys);
  void verify(std::string_view server_final) const;

 private:
  Mechanism mechanism_;
  std::string nonce_;
  std::string bare_greeting_;
  std::string expected_final_;
};

}  // namespace ostraca::auth
