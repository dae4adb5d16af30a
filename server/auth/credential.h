#pragma once

#include <string>
#include <string_view>

#include "proto/document.h"
#include "server/auth/mechanism.h"

// What SCRAM (RFC 5802) makes of a password. The mechanisms here are its two.
namespace ostraca::auth {

inline constexpr int kLeastIterations = 4096;
inline constexpr int kMostIterations = 10'000'000;

std::string hash(Mechanism mechanism, std::string_view bytes);
std::string hmac(Mechanism mechanism, std::string_view key, std::string_view bytes);
std::string random_bytes(std::size_t count);
// In a time that does not depend on where they differ.
bool same_secret(std::string_view one, std::string_view other);

// What the mechanism takes for the password: MongoDB's digest of it with the user's name for SHA-1,
// and its SASLprep form for SHA-256. Throws Error for a password that has none.
std::string prepare_password(Mechanism mechanism, std::string_view user, std::string_view password);

// The slow step's parameters.
struct Salting {
  Mechanism mechanism = Mechanism::kScramSha256;
  std::string salt;
  int iterations = 0;

  static Salting generate(Mechanism mechanism, int iterations);
  auto operator<=>(const Salting&) const = default;
};

// What a client proves that it has.
struct ClientKeys {
  std::string client_key;
  std::string server_key;

  // Takes milliseconds, on a worker thread.
  static ClientKeys derive(const Salting& salting, std::string_view prepared_password);
};

// What a server keeps. It can check a login, but cannot make one.
struct Credential {
  Salting salting;
  std::string stored_key;
  std::string server_key;

  static Credential derive(Salting salting, std::string_view prepared_password);
  // As in a stored user's credentials. Throws Error.
  static Credential decode(Mechanism mechanism, DocumentView stored);
  Document encode() const;
};

}  // namespace ostraca::auth
