#include <sys/stat.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <random>

#include "proto/json.h"
#include "server/auth/caller.h"
#include "server/auth/key_file.h"
#include "server/auth/restrictions.h"
#include "server/auth/scram.h"
#include "server/query/expression/text_encoding.h"
#include "tests/support/machine.h"
#include "tests/unit/error_of.h"

namespace ostraca::auth {
namespace {

using Catch::Matchers::ContainsSubstring;
using Keys = std::vector<std::string>;

constexpr Mechanism kSha256 = Mechanism::kScramSha256;

Keys read_keys(std::string_view text, mode_t mode = 0600) {
  const test::TemporaryFolder folder;
  const std::string path = folder.path() + "/key";
  test::write_file(path, text);
  ::chmod(path.c_str(), mode);
  return read_key_file(path);
}

}  // namespace

TEST_CASE("SCRAM-SHA-256 signs the example of RFC 7677") {
  const Salting salting{kSha256, *query::from_base64("W22ZaJ0SNY7soEsUEjb6gQ=="), 4096};
  const std::string nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
  const std::string transcript = "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" + nonce +
                                 ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,r=" + nonce;
  const Credential credential = Credential::derive(salting, "pencil");
  CHECK(query::to_base64(hmac(kSha256, credential.server_key, transcript)) ==
        "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
}

TEST_CASE("a SCRAM conversation survives no change to a message") {
  const Salting salting = Salting::generate(GENERATE(Mechanism::kScramSha1, kSha256), 4096);
  const Credential credential = Credential::derive(salting, "pencil");
  const ClientKeys keys = ClientKeys::derive(salting, "pencil");
  std::mt19937 random(1);
  const auto converse = [&](int damaged_step) {
    const auto pass = [&](int step, std::string message) {
      if (step != damaged_step) return message;
      // The last characters of base64 have bits that mean nothing.
      const std::size_t at = random() % (message.size() - 2);
      if (random() % 2 == 0) return message.substr(0, at);
      message[at] = message[at] == ',' ? '=' : ',';
      return message;
    };
    ScramClient client(salting.mechanism, "a=2C,b");
    ScramServer server(pass(0, client.greet()));
    const std::string challenge = pass(1, server.challenge({credential}));
    const std::string proof =
        client.prove(challenge, [&keys](const Salting&) -> const auto& { return keys; });
    client.verify(pass(3, server.verify(pass(2, proof))));
    return server.user();
  };
  CHECK(converse(-1) == "a=2C,b");
  for (int round = 0; round < 2000; ++round) {
    REQUIRE(test::error_of([&] { converse(round % 4); }) == ErrorCode::kAuthenticationFailed);
  }
}

TEST_CASE("SASLprep maps and refuses as RFC 4013 says") {
  CHECK(prepare_password(kSha256, "u", "I\u00ADX") == "IX");
  CHECK(prepare_password(kSha256, "u", "\u2168") == "IX");
  CHECK(prepare_password(kSha256, "u", "\uFDFA").size() == 33);
  for (const char* refused : {"\a",
                              "\u0627"
                              "1",
                              "\u00AD", ""}) {
    CHECK_THROWS_AS(prepare_password(kSha256, "u", refused), Error);
  }
}

TEST_CASE("a key file is read as editors leave it") {
  CHECK(read_keys("\xEF\xBB\xBF"
                  "abc+/=\r\n\tdef \r\n\r\n") == Keys{"abc+/=def"});
  CHECK(read_keys("# The old one first.\r\n- abcdef\r\n- 'ghi\n  jkl'\n") ==
        Keys{"abcdef", "ghijkl"});
  CHECK(read_keys(std::string_view("\xFF\xFE"
                                   "a\0b\0c\0d\0e\0f\0",
                                   14),
                  0400) == Keys{"abcdef"});
}

TEST_CASE("a bad key file is refused with the cause, and without the key") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"", "0 characters"},
      {"secre\n", "5 characters"},
      {"secre" + std::string(1020, 't'), "1025 characters"},
      {"secret_key", "character 7"},
      {"[secret1, secret2, secret3]", "one key, or two"},
      {"key: secret", "neither a key nor"},
      {"\"secret", "neither a key nor"},
  }));
  CHECK_THROWS_WITH(read_keys(text), ContainsSubstring(cause) && !ContainsSubstring("secre"));
  CHECK_THROWS_WITH(read_keys("secret", 0640), ContainsSubstring("chmod 600"));
  CHECK_THROWS_WITH(read_key_file("/no/such/key"), ContainsSubstring("No such file"));
}

TEST_CASE("restrictions match addresses by prefix") {
  const auto admits = [](std::string_view range, std::string_view client) {
    return meets_restrictions(Array{Document{{"clientSource", Array{range}}}}.view(), {client});
  };
  CHECK(admits("10.1.2.0/23", "10.1.3.255:1"));
  CHECK_FALSE(admits("10.1.2.0/23", "10.1.4.0:1"));
  CHECK(admits("10.1.2.3", "[::ffff:10.1.2.3]:1"));
  CHECK(admits("fe80::/10", "[febf::1]:1"));
  CHECK_FALSE(admits("0.0.0.0/0", "[::1]:1"));
  CHECK_FALSE(admits("::/0", "a Unix socket"));
  for (const char* bad : {"", "10", "10.1.2.3/33", "10.1.2.3/", "::/-1", "host"}) {
    CHECK_THROWS_AS(admits(bad, "10.1.2.3:1"), Error);
  }
}

TEST_CASE("no user can name another's session") {
  const std::string alice = uid_of({"admin", "alice"});
  const std::string bob = uid_of({"admin", "bob"});
  const Uuid scoped = scope_session(Uuid::generate(), alice);
  CHECK(owns_session(alice, scoped));
  CHECK(scope_session(scoped, alice) == scoped);
  CHECK_FALSE(owns_session(alice, scope_session(scoped, bob)));
}

}  // namespace ostraca::auth
