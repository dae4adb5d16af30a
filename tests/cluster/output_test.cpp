// $out and $merge on secondaries and sharded targets, and what $out leaves when it is cut short.
#include "server/commands/staging.h"
#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

using Step = StagingRequest::Step;

Document aggregate(const std::string& stages, const std::string& more = "") {
  return parse_json(R"({"aggregate": "c", "cursor": {}, "pipeline": [)" + stages + "]" + more +
                    "}");
}

std::size_t count_collections(Client& client, const std::string& database) {
  return client.drain(database, Document{{"listCollections", 1}}).size();
}

// As a writer that may fall silent between any two steps.
Document step_of(Step step, Uuid uuid) {
  return {{StagingRequest::kName, kCollection}, {"uuid", uuid}, {"step", static_cast<int>(step)}};
}

}  // namespace

TEST_CASE("a secondary has the primary write the output of its aggregation") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  Client client = set.client();
  const Document everywhere{{"writeConcern", Document{{"w", "everyMember"}}}};
  client.collection(database, kCollection).insert_one(Document{{"_id", 1}}, everywhere);

  Client secondary = set.secondary().client();
  secondary.run(database, aggregate(R"({"$out": "out"})"), ReadPreference::kSecondary);
  secondary.run(database, aggregate(R"({"$merge": "merged"})"), ReadPreference::kSecondary);
  CHECK(client.collection(database, "out").count() == 1);
  CHECK(client.collection(database, "merged").count() == 1);
}

TEST_CASE("a sharded collection is merged into by its shard key, and never replaced") {
  Client router = shared_cluster().client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Collection collection = router.collection(database, kCollection);
  insert_range(collection, -50, 50);

  router.run(database, aggregate(R"({"$set": {"_id": {"$multiply": ["$_id", 2]}, "m": 1}},
                                    {"$merge": "c"})"));
  CHECK(collection.count() == 150);
  CHECK(collection.count(Document{{"m", 1}}) == 100);
  const auto code_of = [&](const std::string& stage) {
    return reply_code(router.try_run(database, aggregate(stage)));
  };
  CHECK(code_of(R"({"$merge": {"into": "c", "on": "m"}})") == ErrorCode{51190});
  CHECK(code_of(R"({"$out": "c"})") == ErrorCode{28769});
  CHECK(count_collections(router, database) == 1);
}

TEST_CASE("an $out that runs out of time leaves nothing behind") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, 1000);
  const Document slow = aggregate(R"({"$project": {"_id": 0, "i": {"$range": [0, 100000]}}},
                                     {"$unwind": "$i"}, {"$out": "c"})",
                                  R"(, "maxTimeMS": 200)");
  CHECK(reply_code(client.try_run(database, slow)) == ErrorCode::kMaxTimeMSExpired);
  CHECK(collection.count() == 1000);
  CHECK(count_collections(client, database) == 1);
}

TEST_CASE("$out does not replace a collection whose indexes have changed meanwhile") {
  Client client = shared_single().client();
  const std::string database = new_database();
  const Uuid uuid = Uuid::generate();
  client.run(database, step_of(Step::kBegin, uuid));
  client.run(database, parse_json(R"({"createIndexes": "c",
                                      "indexes": [{"key": {"a": 1}, "name": "a"}]})"));
  CHECK(reply_code(client.try_run(database, step_of(Step::kCommit, uuid))) ==
        ErrorCode::kCommandFailed);
}

TEST_CASE("a restart drops the temporary collection of an unfinished $out") {
  Single& single = shared_single();
  const std::string database = new_database();
  const Uuid uuid = Uuid::generate();
  {
    Client before = single.client();
    before.run(database, step_of(Step::kBegin, uuid));
    REQUIRE(count_collections(before, database) == 1);
  }
  single.server().kill();
  Client client = shared_single().client();
  poll_until("the temporary collection is gone",
             [&] { return count_collections(client, database) == 0; });
  CHECK(reply_code(client.try_run(database, step_of(Step::kCommit, uuid))) ==
        ErrorCode::kNamespaceNotFound);
}

}  // namespace ostraca::test
