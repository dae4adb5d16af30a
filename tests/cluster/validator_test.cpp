#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kDocumentValidationFailure;
constexpr const char* kCreate = R"({"create": "c", "validator": {"n": {"$gte": 0}}})";

ErrorCode run(Client& client, const std::string& database, const char* command) {
  return reply_code(client.try_run(database, parse_json(command)));
}

TEST_CASE("a validator holds after a restart", "[validator]") {
  Single single;
  const std::string database = new_database();
  single.client().run(database, parse_json(kCreate));
  single.server().restart();
  Client client = single.client();
  Collection collection = client.collection(database, kCollection);
  collection.insert_one(Document{{"n", 0}});
  CHECK(thrown_code([&] { collection.insert_one(Document{{"n", -1}}); }) == kInvalid);
}

TEST_CASE("a validator follows a chunk, and is asked once of a document that moves",
          "[validator]") {
  Client router = shared_cluster().router().client();
  const std::string database = new_database();
  const std::string ns = database + ".c";
  router.run(database, parse_json(kCreate));
  router.admin(Document{{"shardCollection", ns}, {"key", Document{{"k", 1}}}});
  router.admin(Document{{"split", ns}, {"middle", Document{{"k", 0}}}});
  REQUIRE(run(router, database, R"({"insert": "c", "bypassDocumentValidation": true,
      "documents": [{"k": -1}, {"k": 1}]})") == ErrorCode::kOk);
  router.admin(Document{{"moveChunk", ns}, {"find", Document{{"k", -1}}}, {"to", "shard0"}});
  router.admin(Document{{"moveChunk", ns}, {"find", Document{{"k", 1}}}, {"to", "shard1"}});

  CHECK(run(router, database, R"({"insert": "c", "documents": [{"k": -2}]})") == kInvalid);
  CHECK(run(router, database, R"({"insert": "c", "documents": [{"k": 2}]})") == kInvalid);
  CHECK(run(router, database, R"({"update": "c", "updates": [{"q": {"k": 1}, "u": {"k": -1}}]})") ==
        kInvalid);
  CHECK(run(router, database, R"({"update": "c", "bypassDocumentValidation": true,
      "updates": [{"q": {"k": 1}, "u": {"k": -1}}]})") == ErrorCode::kOk);
  CHECK(router.collection(database, kCollection).count(Document{{"k", -1}}) == 2);
}

TEST_CASE("an errInfo that would be too large is cut down", "[validator]") {
  Client client = shared_single().client();
  const std::string database = new_database();
  client.run(database, parse_json(kCreate));
  const Document large{{"n", std::string(std::size_t{13} << 20, 'x')}};
  const Document reply =
      client.run(database, Document{{"insert", "c"}, {"documents", Array{large}}});
  REQUIRE(reply_code(reply) == kInvalid);
  const DocumentView info =
      reply["writeErrors"].as_document()["0"].as_document()["errInfo"].as_document();
  CHECK(info["truncated"].truthy());
  CHECK(info["details"].identical(
      Document{{"operatorName", "$gte"}, {"reason", "comparison failed"}}));
}

}  // namespace
}  // namespace ostraca::test
