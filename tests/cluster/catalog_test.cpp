#include <future>
#include <thread>

#include "proto/limits.h"
#include "tests/cluster/load.h"

namespace ostraca::test {
namespace {

struct ClusterCase {
  ClusterCase() {
    router.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  }

  // Runs a command whose subject is the collection's full name.
  ErrorCode manage(std::string_view command, std::string_view fields) {
    return reply_code(
        router.try_run("admin", with_fields(Document{{command, name}}, parse_json(fields))));
  }

  ErrorCode create_index(std::string_view spec) {
    return reply_code(router.try_run(
        database, Document{{"createIndexes", kCollection}, {"indexes", Array{parse_json(spec)}}}));
  }

  // What a direct connection sees, orphans included.
  std::int64_t stored_on(std::size_t shard) {
    return cluster.shard(shard).primary().client().collection(database, kCollection).count();
  }

  std::size_t indexes_on(std::size_t shard) {
    Client direct = cluster.shard(shard).primary().client();
    return direct.drain(database, Document{{"listIndexes", kCollection}}).size();
  }

  Document entry() {
    return router.collection("config", "collections").find_one(Document{{"_id", name}}).value();
  }

  std::vector<Document> chunks() {
    return router.collection("config", "chunks")
        .find(Document{{"uuid", entry()["uuid"]}}, parse_json(R"({"sort": {"min": 1}})"));
  }

  Cluster& cluster = shared_cluster();
  std::string database = new_database();
  std::string name = database + "." + kCollection;
  Client router = cluster.router().client();
  Collection collection = router.collection(database, kCollection);
};

TEST_CASE("addShard takes only a shard server that no other cluster has", "[catalog]") {
  Cluster& cluster = shared_cluster();
  Client router = cluster.router().client();
  const auto add = [](Client& client, const ReplicaSet& set) {
    return reply_code(client.try_run("admin", Document{{"addShard", set.connection_string()}}));
  };
  CHECK(add(router, cluster.shard(0)) == ErrorCode::kOk);

  ReplicaSet plain(1);
  CHECK(add(router, plain) == ErrorCode::kNoShardingEnabled);
  Cluster other({.shards = 1});
  Client other_router = other.router().client();
  CHECK(add(other_router, cluster.shard(1)) == ErrorCode::kIllegalOperation);
  CHECK(router.collection("config", "shards").count() == 2);
}

TEST_CASE("many databases spread evenly, and none differs from another only in case", "[catalog]") {
  constexpr int kDatabases = 400;
  Cluster cluster;
  Client router = cluster.client();
  const auto create = [&router](const std::string& name) {
    return reply_code(router.try_run("admin", Document{{"enableSharding", name}}));
  };
  for (int number = 0; number < kDatabases; ++number) {
    REQUIRE(create(fmt::format("Te{}nAnt", number)) == ErrorCode::kOk);
  }
  const std::int64_t on_first =
      router.collection("config", "databases").count(Document{{"primary", "shard0"}});
  CHECK(std::abs(on_first - kDatabases / 2) <= kDatabases / 20);

  for (const char* name : {"te7", "tE7nant-é", "TE7NAN"}) CHECK(create(name) == ErrorCode::kOk);
  for (const char* name : {"te7nant", "TE399NANT", "Te7", "te7Nant-é"}) {
    CHECK(create(name) == ErrorCode::kDatabaseDifferCase);
  }
}

TEST_CASE_METHOD(ClusterCase, "a refused shardCollection leaves the collection usable",
                 "[catalog]") {
  collection.insert_one(Document{{"a", 1}, {"b", 1}});
  CHECK(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kInvalidOptions);
  collection.insert_one(Document{{"a", 2}, {"b", 2}});
  REQUIRE(create_index(R"({"key": {"a": 1}, "name": "a"})") == ErrorCode::kOk);
  CHECK(manage("shardCollection", R"({"key": {"a": 1}, "unique": true})") ==
        ErrorCode::kInvalidOptions);
  CHECK(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kOk);
  CHECK(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kOk);
  CHECK(manage("shardCollection", R"({"key": {"b": 1}})") == ErrorCode::kAlreadyInitialized);
  CHECK(collection.count() == 2);
}

TEST_CASE_METHOD(ClusterCase, "indexes come and go on all shards or on none", "[catalog]") {
  REQUIRE(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kOk);
  collection.insert_one(Document{{"a", -1}});
  collection.insert_one(Document{{"a", 1}});
  collection.insert_one(Document{{"a", 1}});
  REQUIRE(manage("moveRange", R"({"min": {"a": 0}, "toShard": "shard1"})") == ErrorCode::kOk);

  CHECK(create_index(R"({"key": {"a": 1, "b": 1}, "name": "u", "unique": true})") ==
        ErrorCode::kDuplicateKey);
  CHECK(indexes_on(0) + indexes_on(1) == 4);
  CHECK(create_index(R"({"key": {"b": 1}, "name": "b"})") == ErrorCode::kOk);
  CHECK(indexes_on(0) + indexes_on(1) == 6);
  router.run(database, Document{{"dropIndexes", kCollection}, {"index", "*"}});
  CHECK(indexes_on(0) + indexes_on(1) == 4);
}

TEST_CASE_METHOD(ClusterCase, "split and moveRange cut chunks and keep users' fields",
                 "[catalog]") {
  REQUIRE(manage("shardCollection", R"({"key": {"_id": 1}})") == ErrorCode::kOk);
  router.collection("config", "collections")
      .update_one(Document{{"_id", name}}, parse_json(R"({"$set": {"noBalance": true}})"));
  insert_range(collection, 0, 100);
  CHECK(manage("split", R"({"find": {"_id": 3}})") == ErrorCode::kOk);
  CHECK(manage("moveRange", R"({"min": {"_id": 60}, "max": {"_id": 70}, "toShard": "shard1",
                                "waitForDelete": true})") == ErrorCode::kOk);

  std::string layout;
  for (const Document& chunk : chunks()) {
    layout += fmt::format("{} {} ", describe(chunk["min"].as_document()["_id"]),
                          chunk["shard"].as_string());
  }
  CHECK(layout == "MinKey shard0 50 shard0 60 shard1 70 shard0 ");
  CHECK(stored_on(0) == 90);
  CHECK(stored_on(1) == 10);
  CHECK(entry()["noBalance"].truthy());
}

TEST_CASE_METHOD(ClusterCase, "a hashed chunk moves with documents of any size", "[catalog]") {
  REQUIRE(manage("shardCollection", R"({"key": {"_id": "hashed"}})") == ErrorCode::kOk);
  insert_range(collection, 1, 200);
  const std::size_t room = kMaxDocumentBytes - Document{{"_id", 0}, {"text", ""}}.byte_size();
  insert_range(collection, 0, 1, Document{{"text", std::string(room, 'x')}});
  for (const char* to : {"shard1", "shard0"}) {
    for (const Document& chunk : chunks()) {
      router.admin(Document{{"moveChunk", name},
                            {"bounds", Array{chunk["min"], chunk["max"]}},
                            {"to", to},
                            {"_waitForDelete", true}});
    }
    CHECK(collection.count() == 200);
  }
  CHECK(stored_on(0) == 200);
  CHECK(stored_on(1) == 0);
}

TEST_CASE_METHOD(ClusterCase, "a move that meets the same _id fails and changes nothing",
                 "[catalog]") {
  REQUIRE(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kOk);
  REQUIRE(manage("moveRange", R"({"min": {"a": 0}, "toShard": "shard1"})") == ErrorCode::kOk);
  insert_range(collection, 0, 10, Document{{"a", -1}});
  insert_range(collection, 9, 10, Document{{"a", 1}});
  CHECK(manage("moveChunk", R"({"find": {"a": -1}, "to": "shard1"})") == ErrorCode::kDuplicateKey);
  CHECK(collection.count() == 11);
  poll_until("the copies to be deleted", [&] { return stored_on(1) == 1; });
}

TEST_CASE_METHOD(ClusterCase, "a move follows unique values that change hands", "[catalog]") {
  constexpr int kDocuments = 20;
  REQUIRE(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kOk);
  REQUIRE(create_index(R"({"key": {"a": 1, "seat": 1}, "name": "u", "unique": true})") ==
          ErrorCode::kOk);
  for (int id = 0; id < kDocuments; ++id) {
    collection.insert_one(Document{{"_id", id}, {"a", 1}, {"seat", id}});
  }
  // Each document in turn takes the one free seat, which the one before it has just left.
  const Pool pool(cluster.uri());
  Worker shuffler(pool, Failures::kForbidden, [this](Client& client, int round) {
    const Document seat{{"seat", (round + kDocuments) % (kDocuments + 1)}};
    const Document result =
        client.collection(database, kCollection)
            .update_one(Document{{"_id", round % kDocuments}, {"a", 1}}, Document{{"$set", seat}});
    expect_equal(result["modifiedCount"].to_long(), 1, "documents reseated");
  });
  for (const char* to : {"shard1", "shard0", "shard1", "shard0"}) {
    shuffler.await_progress(kDocuments);
    router.admin(Document{{"moveChunk", name}, {"find", Document{{"a", 1}}}, {"to", to}});
  }
  shuffler.finish();
  CHECK(collection.count({}, Document{{"hint", "u"}}) == kDocuments);
}

TEST_CASE_METHOD(ClusterCase, "a collection whose entry was deleted is not sharded anew",
                 "[catalog]") {
  shard_at_zero(router, database);
  insert_range(collection, -10, 10);
  const Document saved = entry();
  Collection entries = router.collection("config", "collections");
  entries.delete_one(Document{{"_id", name}});
  CHECK(manage("shardCollection", R"({"key": {"a": 1}})") == ErrorCode::kIllegalOperation);
  entries.insert_one(saved);
  CHECK(collection.count() == 20);
}

TEST_CASE_METHOD(ClusterCase, "clients cannot drop the catalog or edit its operations",
                 "[catalog]") {
  Client direct = cluster.config().primary().client();
  for (Client* client : {&router, &direct}) {
    for (const char* command : {R"({"drop": "chunks"})", R"({"dropDatabase": 1})",
                                R"({"convertToCapped": "chunks", "size": 1})",
                                R"({"insert": "operations", "documents": [{}]})"}) {
      CHECK(reply_code(client->try_run("config", parse_json(command))) ==
            ErrorCode::kIllegalOperation);
    }
  }
}

TEST_CASE_METHOD(ClusterCase, "an impossible commitQuorum is refused", "[catalog]") {
  shard_at_zero(router, database);
  const auto create = [this](Value quorum) {
    const Array indexes{parse_json(R"({"key": {"a": 1}, "name": "a"})")};
    return reply_code(router.try_run(
        database,
        Document{{"createIndexes", kCollection}, {"indexes", indexes}, {"commitQuorum", quorum}}));
  };
  CHECK(create(9) == ErrorCode{278});
  CHECK(create("nonsense") == ErrorCode{79});
  CHECK(create("votingMembers") == ErrorCode::kOk);
  CHECK(create(3) == ErrorCode::kOk);
}

TEST_CASE("a shard's cursor outlasts its idle timeout while a router has it", "[catalog]") {
  constexpr int kDocuments = 1000;
  constexpr std::chrono::seconds kSweepPeriod{5};
  Cluster cluster;
  Client router = cluster.router().client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Collection collection = router.collection(database, kCollection);
  insert_range(collection, -kDocuments / 2, kDocuments / 2);
  for (const std::size_t shard : {0, 1}) {
    cluster.shard(shard).primary().client().admin(
        Document{{"setParameter", 1}, {"cursorTimeoutMillis", 1}});
  }
  int seen = 0;
  collection.find_each({}, {}, [&](DocumentView) {
    if (seen++ == 0) std::this_thread::sleep_for(kSweepPeriod);
  });
  CHECK(seen == kDocuments);
}

TEST_CASE_METHOD(ClusterCase, "a new config primary finishes a drop", "[catalog]") {
  shard_at_zero(router, database);
  insert_range(collection, -10, 10);
  // The drop is decided, but cannot be published.
  for (Server* member : cluster.shard(1).servers()) member->kill();
  auto drop = std::async(std::launch::async, [this] {
    return cluster.router(1).client().try_run(database, Document{{"dropDatabase", 1}});
  });
  Collection operations = router.collection("config", "operations");
  poll_until("the drop to begin",
             [&] { return operations.count(Document{{"kind", "dropDatabase"}}) == 1; });
  cluster.config().primary().kill();
  heal(cluster);

  CHECK(reply_code(drop.get()) == ErrorCode::kOk);
  poll_until("the drop to end", [&] { return operations.count() == 0; });
  CHECK(stored_on(0) + stored_on(1) == 0);
  CHECK(collection.count() == 0);
}

}  // namespace
}  // namespace ostraca::test
