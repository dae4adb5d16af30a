#include "server/auth/credential.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <unicode/unistr.h>
#include <unicode/usprep.h>

#include "proto/digest.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "proto/hex.h"
#include "server/net/task.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::auth {
namespace {

constexpr ErrorCode kUnpreparablePassword{50692};
constexpr std::size_t kMaxPasswordBytes = 16 << 10;
// With the block counter that PBKDF2 adds, a salt is as long as a digest.
constexpr std::size_t kBlockCounterBytes = 4;

const EVP_MD* algorithm_of(Mechanism mechanism) {
  return mechanism == Mechanism::kScramSha1 ? EVP_sha1() : EVP_sha256();
}

std::string room_for_digest(Mechanism mechanism) {
  return std::string(static_cast<std::size_t>(EVP_MD_get_size(algorithm_of(mechanism))), '\0');
}

unsigned char* writable(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

void require_success(bool succeeded) {
  if (!succeeded) fail(ErrorCode::kInternalError, "OpenSSL failed at a step of a login");
}

std::string sasl_prep(std::string_view password) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUStringPrepProfilePointer profile(
      usprep_openByType(USPREP_RFC4013_SASLPREP, &status));
  const icu::UnicodeString given = icu::UnicodeString::fromUTF8(password);
  // No character grows by more under NFKC.
  constexpr int kMaxGrowth = 18;
  std::u16string prepared(password.size() * kMaxGrowth + 1, u'\0');
  const int length =
      usprep_prepare(profile.getAlias(), given.getBuffer(), given.length(), prepared.data(),
                     static_cast<int>(prepared.size()), USPREP_DEFAULT, nullptr, &status);
  if (U_FAILURE(status)) {
    fail(kUnpreparablePassword, "SASLprep refuses the password: {}", u_errorName(status));
  }
  std::string text;
  icu::UnicodeString(prepared.data(), length).toUTF8String(text);
  return text;
}

std::string decode_base64(const Fields& fields, std::string_view name) {
  std::optional<std::string> bytes = query::from_base64(fields.string(name));
  if (!bytes) fail(ErrorCode::kUnsupportedFormat, "A credential's {} is not base64", name);
  return std::move(*bytes);
}

}  // namespace

std::string hash(Mechanism mechanism, std::string_view bytes) {
  std::string digest = room_for_digest(mechanism);
  require_success(EVP_Digest(bytes.data(), bytes.size(), writable(digest), nullptr,
                             algorithm_of(mechanism), nullptr) == 1);
  return digest;
}

std::string hmac(Mechanism mechanism, std::string_view key, std::string_view bytes) {
  std::string digest = room_for_digest(mechanism);
  require_success(HMAC(algorithm_of(mechanism), key.data(), static_cast<int>(key.size()),
                       raw(bytes), bytes.size(), writable(digest), nullptr) != nullptr);
  return digest;
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  require_success(RAND_bytes(writable(bytes), static_cast<int>(count)) == 1);
  return bytes;
}

bool same_secret(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

std::string prepare_password(Mechanism mechanism, std::string_view user,
                             std::string_view password) {
  if (password.size() > kMaxPasswordBytes) {
    fail(ErrorCode::kBadValue, "A password may have at most {} bytes", kMaxPasswordBytes);
  }
  std::string prepared =
      mechanism == Mechanism::kScramSha1
          ? to_hex(Digest(Digest::Kind::kMd5).add(user).add(":mongo:").add(password).finish())
          : sasl_prep(password);
  if (password.empty() || prepared.empty()) fail(ErrorCode::kBadValue, "The password is empty");
  return prepared;
}

Salting Salting::generate(Mechanism mechanism, int iterations) {
  const std::size_t salt_bytes = room_for_digest(mechanism).size() - kBlockCounterBytes;
  return {mechanism, random_bytes(salt_bytes), iterations};
}

ClientKeys ClientKeys::derive(const Salting& salting, std::string_view prepared_password) {
  const auto& [mechanism, salt, iterations] = salting;
  std::string salted = room_for_digest(mechanism);
  net::run_blocking([&] {
    require_success(PKCS5_PBKDF2_HMAC(prepared_password.data(),
                                      static_cast<int>(prepared_password.size()), raw(salt),
                                      static_cast<int>(salt.size()), iterations,
                                      algorithm_of(mechanism), static_cast<int>(salted.size()),
                                      writable(salted)) == 1);
  });
  return {hmac(mechanism, salted, "Client Key"), hmac(mechanism, salted, "Server Key")};
}

Credential Credential::derive(Salting salting, std::string_view prepared_password) {
  ClientKeys keys = ClientKeys::derive(salting, prepared_password);
  std::string stored_key = hash(salting.mechanism, keys.client_key);
  return {std::move(salting), std::move(stored_key), std::move(keys.server_key)};
}

Credential Credential::decode(Mechanism mechanism, DocumentView stored) {
  const Fields fields(stored, "credentials");
  const std::int64_t iterations = fields.integer("iterationCount");
  if (iterations < 1 || iterations > kMostIterations) {
    fail(ErrorCode::kUnsupportedFormat, "A credential's iterationCount is out of range");
  }
  return {{mechanism, decode_base64(fields, "salt"), static_cast<int>(iterations)},
          decode_base64(fields, "storedKey"),
          decode_base64(fields, "serverKey")};
}

Document Credential::encode() const {
  return {{"iterationCount", salting.iterations},
          {"salt", query::to_base64(salting.salt)},
          {"storedKey", query::to_base64(stored_key)},
          {"serverKey", query::to_base64(server_key)}};
}

}  // namespace ostraca::auth
