#include <catch2/generators/catch_generators.hpp>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kOk = ErrorCode::kOk;
constexpr ErrorCode kApiMismatch = ErrorCode::kAPIMismatchError;
constexpr ErrorCode kUnversionedClient{498870};

// A session on a lone shard or on a router, with the documents {_id: 0 to 2}.
struct ApiSession {
  explicit ApiSession(bool routed)
      : server(routed ? shared_cluster().router() : shared_single().server()), connection(server) {
    Client client = server.client();
    Collection collection = client.collection(database, kCollection);
    insert_range(collection, 0, 3);
  }

  Document run(const std::string& on, DocumentView command, const char* api) const {
    const Document session{{"lsid", Document{{"id", id}}}};
    return connection.run(on, with_fields(with_fields(command, session), parse_json(api)));
  }

  const Server& server;
  RawConnection connection;
  std::string database = new_database();
  Uuid id = Uuid::generate();
};

constexpr const char* kNoVersion = "{}";
constexpr const char* kVersioned = R"({"apiVersion": "1"})";
constexpr const char* kNotStrict = R"({"apiVersion": "1", "apiStrict": false})";

}  // namespace

TEST_CASE("a cursor keeps the API parameters that it began with") {
  const ApiSession session(GENERATE(false, true));
  const Document find{{"find", kCollection}, {"batchSize", 1}};
  const Document first = session.run(session.database, find, kVersioned);
  const Document get_more{{"getMore", first["cursor"].as_document()["id"]},
                          {"collection", kCollection}};
  CHECK(reply_code(session.run(session.database, get_more, kNoVersion)) == kApiMismatch);
  CHECK(reply_code(session.run(session.database, get_more, kNotStrict)) == kApiMismatch);
  CHECK(reply_code(session.run(session.database, get_more, kVersioned)) == kOk);
}

TEST_CASE("a transaction keeps the API parameters that it began with") {
  const ApiSession session(GENERATE(false, true));
  const auto run = [&](const std::string& on, const char* command, const char* api) {
    const Document fields{{"txnNumber", std::int64_t{1}}, {"autocommit", false}};
    return reply_code(session.run(on, with_fields(parse_json(command), fields), api));
  };
  const char* first = R"({"insert": "c", "documents": [{}], "startTransaction": true})";
  REQUIRE(run(session.database, first, kVersioned) == kOk);
  CHECK(run(session.database, R"({"find": "c"})", kNoVersion) == kApiMismatch);
  CHECK(run("admin", R"({"commitTransaction": 1})", kNotStrict) == kApiMismatch);
  CHECK(run("admin", R"({"abortTransaction": 1})", kNoVersion) == kApiMismatch);
  CHECK(run("admin", R"({"commitTransaction": 1})", kVersioned) == kOk);
  CHECK(session.server.client().collection(session.database, kCollection).count() == 4);
}

TEST_CASE("requireApiVersion turns away clients that name no version") {
  const ApiSession session(GENERATE(false, true));
  const auto require = [&](bool required) {
    const Document command{{"setParameter", 1}, {"requireApiVersion", required}};
    return reply_code(session.run("admin", command, kVersioned));
  };
  const Document find{{"find", kCollection}};
  REQUIRE(require(true) == kOk);
  CHECK(reply_code(session.run(session.database, find, kNoVersion)) == kUnversionedClient);
  CHECK(reply_code(session.run(session.database, find, kVersioned)) == kOk);
  CHECK(reply_code(session.run("admin", Document{{"hello", 1}}, kNoVersion)) == kOk);
  REQUIRE(require(false) == kOk);
  CHECK(reply_code(session.run(session.database, find, kNoVersion)) == kOk);
}

}  // namespace ostraca::test
