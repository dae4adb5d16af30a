#include "deploy/client/uri.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace ostraca::deploy {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a URI gives hosts, a login and options") {
  const Uri uri = Uri::parse("mongodb://an%40n:p%2F:w@a,[::1]:5/shop?replicaset=rs&tls=true");
  CHECK(uri.to_string() == "mongodb://a:27017,[::1]:5/");
  CHECK(uri.user == "an@n");
  CHECK(uri.password == "p/:w");
  CHECK(uri.auth_source == "shop");
  CHECK(uri.replica_set == "rs");
  CHECK(uri.tls);
  CHECK_FALSE(Uri::parse("mongodb://ann@a").password);
  CHECK(Uri::parse("mongodb://a?directConnection=true").auth_source == "admin");
}

TEST_CASE("a bad URI is refused with the reason, and never with the password") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {"localhost:27017", "mongodb://HOST:PORT/"},
      {"mongodb+srv://ann:secret@a/", "mongodb://HOST:PORT/"},
      {"mongodb://", "HOST or HOST:PORT"},
      {"mongodb://ann:secret", "port"},
      {"mongodb://a:0/", "port"},
      {"mongodb://ann:secret/x@a/", "%2F"},
      {"mongodb://ann:x@secret@a/", "%40"},
      {"mongodb://ann:secret%2@a/", "%25"},
      {"mongodb://:secret@a/", "no user"},
      {"mongodb://ann:secret@a/?w=1", "'w' is not supported"},
      {"mongodb://a/?tls=1", "true or false"},
      {"mongodb://a,b/?directConnection=true", "one host"},
  }));
  CHECK_THROWS_WITH(Uri::parse(text), ContainsSubstring(reason) && !ContainsSubstring("secret"));
}

TEST_CASE("a message loses the passwords of the URIs that it quotes") {
  CHECK(hide_passwords("no folder 'mongodb://ann:x@secret@a:1/'") ==
        "no folder 'mongodb://ann:***@a:1/'");
  const std::string harmless = "mongodb://a:1/ refuses  ann@admin and mongodb://ann@a:1/";
  CHECK(hide_passwords(harmless) == harmless);
}

}  // namespace
}  // namespace ostraca::deploy
