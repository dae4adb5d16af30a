#include <catch2/generators/catch_generators.hpp>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

// What drivers send or expect that the text tests cannot spell.
namespace ostraca::test {
namespace {

constexpr ErrorCode kOk = ErrorCode::kOk;

const Server& shard_or_router(bool routed) {
  return routed ? shared_cluster().router() : shared_single().server();
}

}  // namespace

TEST_CASE("getMore may repeat the read concern of a snapshot session") {
  const Server& server = shard_or_router(GENERATE(false, true));
  const std::string database = new_database();
  Client client = server.client();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, 3);
  const RawConnection connection(server);
  const Document first = connection.run(
      database,
      parse_json(R"({"find": "c", "batchSize": 0, "readConcern": {"level": "snapshot"}})"));
  const DocumentView cursor = first["cursor"].as_document();
  insert_range(collection, 3, 6);

  const Document concern{{"level", "snapshot"}, {"atClusterTime", cursor["atClusterTime"]}};
  const Document next = connection.run(
      database,
      Document{{"getMore", cursor["id"]}, {"collection", kCollection}, {"readConcern", concern}});
  REQUIRE(reply_code(next) == kOk);
  CHECK(next["cursor"].as_document()["nextBatch"].as_document().count() == 3);
}

// The reference is MongoDB 8.3, which no longer minds; clients go by the version that we report.
TEST_CASE("dropping a missing index fails, and drops no other") {
  const bool routed = GENERATE(false, true);
  Client client = shard_or_router(routed).client();
  const std::string database = new_database();
  if (routed) shard_at_zero(client, database);
  client.run(database,
             parse_json(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}]})"));
  const auto drop = [&](Value index) {
    const Document command{{"dropIndexes", kCollection}, {"index", index}};
    return reply_code(client.try_run(database, command));
  };
  CHECK(drop("b") == ErrorCode::kIndexNotFound);
  CHECK(drop(Document{{"a", -1}}) == ErrorCode::kIndexNotFound);
  CHECK(drop(Array{"a", "b"}) == ErrorCode::kIndexNotFound);
  CHECK(drop(Document{{"a", 1.0}}) == kOk);
  CHECK(drop("a") == ErrorCode::kIndexNotFound);
  CHECK(drop(Array{"*"}) == kOk);
}

TEST_CASE("opcounters count each operation of a bulkWrite by its kind") {
  Client client = shard_or_router(GENERATE(false, true)).client();
  const auto counters = [&] {
    return Document(client.admin(Document{{"serverStatus", 1}})["opcounters"].as_document());
  };
  const Document bulk = parse_json(R"({"bulkWrite": 1, "ops": [{"insert": 0, "document": {}},
      {"insert": 0, "document": {}}, {"delete": 0, "filter": {}}]})");
  const Document names{{"nsInfo", Array{Document{{"ns", new_database() + ".c"}}}}};
  const Document before = counters();
  client.admin(with_fields(bulk, names));
  const Document after = counters();
  const auto growth = [&](const char* kind) {
    return after[kind].to_long() - before[kind].to_long();
  };
  CHECK(growth("insert") == 2);
  CHECK(growth("update") == 0);
  CHECK(growth("delete") == 1);
}

}  // namespace ostraca::test
