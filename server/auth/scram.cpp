#include "server/auth/scram.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>

#include "proto/error.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::auth {
namespace {

using query::to_base64;

constexpr std::size_t kNonceBytes = 24;
constexpr std::string_view kNoChannelBinding = "n,,";

[[noreturn]] void refuse(std::string_view reason) {
  fail(ErrorCode::kAuthenticationFailed, "{}", reason);
}

// Reads a message's parts, which commas separate.
class Parts {
 public:
  explicit Parts(std::string_view message) : rest_(message) {}

  std::string_view rest() const { return rest_; }

  std::string_view next() {
    const std::string_view part = rest_.substr(0, rest_.find(','));
    rest_.remove_prefix(std::min(part.size() + 1, rest_.size()));
    return part;
  }

  // The value of a part that must be "name=value".
  std::string_view attribute(char name) {
    const std::string_view part = next();
    if (part.size() > 2 && part[0] == name && part[1] == '=') return part.substr(2);
    refuse(fmt::format("a SCRAM message lacks its attribute '{}'", name));
  }

  std::string bytes(char name) {
    std::optional<std::string> decoded = query::from_base64(attribute(name));
    if (!decoded) refuse(fmt::format("the SCRAM attribute '{}' is not base64", name));
    return std::move(*decoded);
  }

 private:
  std::string_view rest_;
};

std::string escape_name(std::string_view name) {
  std::string escaped(name);
  boost::replace_all(escaped, "=", "=3D");
  boost::replace_all(escaped, ",", "=2C");
  return escaped;
}

std::string unescape_name(std::string_view escaped) {
  std::string name(escaped);
  boost::replace_all(name, "=2C", ",");
  boost::replace_all(name, "=3D", "=");
  return name;
}

std::string new_nonce() { return to_base64(random_bytes(kNonceBytes)); }

// Turns a client's key into its proof, and back.
std::string mask(std::string bytes, Mechanism mechanism, std::string_view stored_key,
                 std::string_view transcript) {
  const std::string signature = hmac(mechanism, stored_key, transcript);
  if (bytes.size() != signature.size()) refuse("the proof has the wrong length");
  for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] ^= signature[at];
  return bytes;
}

std::string server_final(Mechanism mechanism, std::string_view server_key,
                         std::string_view transcript) {
  return "v=" + to_base64(hmac(mechanism, server_key, transcript));
}

int parse_iterations(std::string_view text) {
  int count = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), count);
  // Few iterations would make the proof a cheap way to guess the password.
  if (problem != std::errc() || count < kLeastIterations || count > kMostIterations) {
    refuse("the server's iteration count is out of range");
  }
  return count;
}

}  // namespace

ScramServer::ScramServer(std::string_view client_first) {
  Parts parts(client_first);
  const std::string_view binding = parts.next();
  if (binding != "n" && binding != "y") refuse("the SCRAM header is bad, or binds a channel");
  const std::string_view acting_as = parts.next();
  transcript_ = parts.rest();
  header_ = client_first.substr(0, client_first.size() - transcript_.size());
  const std::string_view name = parts.attribute('n');
  if (!acting_as.empty() && Parts(acting_as).attribute('a') != name) {
    refuse("a user cannot act as another");
  }
  user_ = unescape_name(name);
  nonce_ = std::string(parts.attribute('r')) + new_nonce();
}

std::string ScramServer::challenge(std::vector<Credential> credentials) {
  credentials_ = std::move(credentials);
  const Salting& salting = credentials_.front().salting;
  std::string message =
      fmt::format("r={},s={},i={}", nonce_, to_base64(salting.salt), salting.iterations);
  transcript_ += ',' + message;
  return message;
}

std::string ScramServer::verify(std::string_view client_final) const {
  const std::size_t proof_at = client_final.rfind(',');
  Parts parts(client_final.substr(0, proof_at));
  const std::string transcript = fmt::format("{},{}", transcript_, parts.rest());
  if (parts.bytes('c') != header_) refuse("the SCRAM header has changed");
  if (parts.attribute('r') != nonce_) refuse("the nonce has changed");
  const std::string proof = Parts(client_final.substr(proof_at + 1)).bytes('p');
  for (const Credential& credential : credentials_) {
    const Mechanism mechanism = credential.salting.mechanism;
    const std::string client_key = mask(proof, mechanism, credential.stored_key, transcript);
    if (same_secret(hash(mechanism, client_key), credential.stored_key)) {
      return server_final(mechanism, credential.server_key, transcript);
    }
  }
  refuse("the password is wrong");
}

ScramClient::ScramClient(Mechanism mechanism, std::string_view user)
    : mechanism_(mechanism),
      nonce_(new_nonce()),
      bare_greeting_(fmt::format("n={},r={}", escape_name(user), nonce_)) {}

std::string ScramClient::greet() const { return std::string(kNoChannelBinding) + bare_greeting_; }

std::string ScramClient::prove(std::string_view server_first,
                               FunctionRef<ClientKeys(const Salting&)> find_keys) {
  Parts parts(server_first);
  const std::string_view nonce = parts.attribute('r');
  if (!nonce.starts_with(nonce_)) refuse("the server changed the nonce");
  const ClientKeys keys =
      find_keys(Salting{mechanism_, parts.bytes('s'), parse_iterations(parts.attribute('i'))});
  const std::string unproven = fmt::format("c={},r={}", to_base64(kNoChannelBinding), nonce);
  const std::string transcript = fmt::format("{},{},{}", bare_greeting_, server_first, unproven);
  expected_final_ = server_final(mechanism_, keys.server_key, transcript);
  const std::string stored_key = hash(mechanism_, keys.client_key);
  return unproven + ",p=" + to_base64(mask(keys.client_key, mechanism_, stored_key, transcript));
}

void ScramClient::verify(std::string_view server_final) const {
  if (expected_final_.empty() || !same_secret(Parts(server_final).next(), expected_final_)) {
    refuse("the server does not know the password");
  }
}

}  // namespace ostraca::auth
