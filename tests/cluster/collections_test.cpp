#include <atomic>
#include <future>
#include <thread>

#include "tests/cluster/change_stream.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;

struct Case {
  explicit Case(const Server& server) : server(server) {}

  Document run(std::string_view json) { return client.run(database, parse_json(json)); }
  ErrorCode rename(const std::string& from, const std::string& to, bool drop_target = false) {
    return reply_code(client.try_run("admin", Document{{"renameCollection", database + "." + from},
                                                       {"to", database + "." + to},
                                                       {"dropTarget", drop_target}}));
  }
  std::int64_t count(const std::string& name) { return client.collection(database, name).count(); }

  const Server& server;
  std::string database = new_database();
  Client client = server.client();
  Collection collection = client.collection(database, kCollection);
};

const Server& single_or_router(bool routed) {
  return routed ? shared_cluster().router() : shared_single().server();
}

// It listens a moment before it has elected itself.
Client restart(Single& single) {
  single.kill_all();
  single.start_all();
  Client client = single.client();
  const Clock::time_point deadline = Clock::now() + 30s;
  while (!client.admin(Document{{"hello", 1}})["isWritablePrimary"].truthy()) {
    REQUIRE(Clock::now() < deadline);
    std::this_thread::sleep_for(10ms);
  }
  return client;
}

TEST_CASE("a tailable cursor wakes on a write, and says when it has fallen behind",
          "[collections]") {
  for (const bool routed : {false, true}) {
    Case test(single_or_router(routed));
    test.run(R"({"create": "c", "capped": true, "size": 4096, "max": 3})");
    insert_range(test.collection, 0, 2);
    const Session session = test.client.start_session();
    const auto in_session = [&](DocumentView command) {
      return test.client.try_run(test.database, command, ReadPreference::kPrimary,
                                 session.options());
    };
    const Document first =
        in_session(parse_json(R"({"find": "c", "tailable": true, "awaitData": true})"));
    CHECK(batch_of(first).count() == 2);
    const auto get_more = [&](int millis) {
      return in_session(Document{{"getMore", first["cursor"].as_document()["id"]},
                                 {"collection", kCollection},
                                 {"maxTimeMS", millis}});
    };
    CHECK(batch_of(get_more(20)).empty());

    auto writer = std::async(std::launch::async, [&] {
      std::this_thread::sleep_for(100ms);
      test.server.client().collection(test.database, kCollection).insert_one(Document{{"_id", 2}});
    });
    const Clock::time_point began = Clock::now();
    CHECK(batch_of(get_more(60'000)).count() == 1);
    CHECK(Clock::now() - began < 30s);
    writer.get();

    insert_range(test.collection, 3, 7);
    CHECK(reply_code(get_more(20)) == ErrorCode::kCappedPositionLost);
  }
}

TEST_CASE("a capped collection keeps its exact size under writers and a restart", "[collections]") {
  Single& single = shared_single();
  Case test(single.server());
  test.run(R"({"create": "c", "capped": true, "size": 100000, "max": 10})");
  std::vector<std::future<void>> writers;
  for (int first = 0; first < 400; first += 100) {
    writers.push_back(std::async(std::launch::async, [&, first] {
      Client client = single.client();
      Collection collection = client.collection(test.database, kCollection);
      insert_range(collection, first, first + 100);
    }));
  }
  for (auto& writer : writers) writer.get();
  CHECK(test.collection.find().size() == 10);

  Client client = restart(single);
  Collection collection = client.collection(test.database, kCollection);
  insert_range(collection, 400, 403);
  CHECK(collection.find().size() == 10);
  CHECK(client.run(test.database, Document{{"validate", kCollection}})["valid"].truthy());
}

TEST_CASE("a rename keeps documents and indexes, and ends the streams of both names",
          "[collections]") {
  Single& single = shared_single();
  Case test(single.server());
  insert_range(test.collection, 0, 5);
  test.run(R"({"createIndexes": "c", "indexes": [{"key": {"x": 1}, "name": "x"}]})");
  test.run(R"({"insert": "d", "documents": [{"_id": "old"}]})");
  test.run(R"({"create": "v", "viewOn": "d"})");
  {
    ChangeStream source(test.client, {.database = test.database});
    ChangeStream target(test.client, {.database = test.database, .collection = "d"});
    CHECK(test.rename("c", "d") == ErrorCode::kNamespaceExists);
    CHECK(test.rename("c", "v", true) == ErrorCode::kNamespaceExists);
    REQUIRE(test.rename("c", "d", true) == ErrorCode::kOk);
    CHECK(source.take_types(2) == "rename invalidate");
    CHECK(target.take_types(2) == "rename invalidate");
  }

  Client client = restart(single);
  CHECK(client.collection(test.database, "v").find().size() == 5);
  CHECK(client.collection(test.database, kCollection).find().empty());
  const Document report = client.run(test.database, Document{{"validate", "d"}});
  CHECK(report["valid"].truthy());
  CHECK(report["keysPerIndex"].identical(Document{{"_id_", 5}, {"x", 5}}));
}

TEST_CASE("every shard and router follows the rename of a sharded collection", "[collections]") {
  Cluster& cluster = shared_cluster();
  Case test(cluster.router(0));
  Client other = cluster.router(1).client();
  shard_at_zero(test.client, test.database);
  insert_range(test.collection, -5, 5);
  test.run(R"({"insert": "d", "documents": [{"_id": "old"}]})");
  CHECK(other.collection(test.database, kCollection).count() == 10);

  CHECK(test.rename("c", "d") == ErrorCode::kNamespaceExists);
  CHECK(test.count("c") == 10);
  ChangeStream stream(test.client, {.database = test.database, .collection = ""});
  REQUIRE(test.rename("c", "d", true) == ErrorCode::kOk);
  Collection renamed = other.collection(test.database, "d");
  renamed.insert_one(Document{{"_id", 5}});
  CHECK(stream.take_types(2) == "rename insert");
  CHECK(renamed.count() == 11);
  CHECK(other.collection(test.database, kCollection).count() == 0);

  SECTION("and back, after which its chunks still move") {
    REQUIRE(test.rename("d", "c") == ErrorCode::kOk);
    move_upper_chunk(test.client, test.database, "shard0");
    CHECK(other.collection(test.database, kCollection).count() == 11);
  }
  SECTION("an unsharded collection replaces it on all its shards") {
    insert_range(test.collection, 0, 2);
    REQUIRE(test.rename("c", "d", true) == ErrorCode::kOk);
    CHECK(renamed.count() == 2);
    CHECK(cluster.shard(1).primary().client().collection(test.database, "d").count() == 0);
  }
}

TEST_CASE("writes during the rename of a sharded collection are all kept", "[collections]") {
  Cluster& cluster = shared_cluster();
  Case test(cluster.router(0));
  shard_at_zero(test.client, test.database);
  std::atomic<bool> renamed = false;
  auto writer = std::async(std::launch::async, [&] {
    Client client = cluster.router(1).client();
    Collection collection = client.collection(test.database, kCollection);
    int written = 0;
    while (!renamed) {
      ++written;
      collection.insert_one(Document{{"_id", written % 2 == 0 ? written : -written}});
    }
    return written;
  });
  std::this_thread::sleep_for(50ms);
  const ErrorCode outcome = test.rename("c", "d");
  renamed = true;
  const int written = writer.get();
  CHECK(outcome == ErrorCode::kOk);
  CHECK(test.count("c") + test.count("d") == written);
}

TEST_CASE("collMod changes an index on all shards or on none", "[collections]") {
  Cluster& cluster = shared_cluster();
  Case test(cluster.router());
  test.client.admin(Document{{"enableSharding", test.database}, {"primaryShard", "shard0"}});
  const std::string name = test.database + "." + kCollection;
  test.client.admin(Document{{"shardCollection", name}, {"key", Document{{"x", 1}}}});
  test.client.admin(
      Document{{"moveRange", name}, {"min", Document{{"x", 0}}}, {"toShard", "shard1"}});
  insert_range(test.collection, 0, 2, Document{{"x", 1}});
  test.run(R"({"collMod": "c", "index": {"name": "x_1", "prepareUnique": true}})");
  const Document convert =
      parse_json(R"({"collMod": "c", "index": {"name": "x_1", "unique": true}})");
  CHECK(reply_code(test.client.try_run(test.database, convert)) ==
        ErrorCode::kCannotConvertIndexToUnique);
  test.collection.delete_one(Document{{"x", 1}});
  CHECK(test.client.run(test.database, convert)["unique_new"].truthy());
  for (const std::size_t shard : {0, 1}) {
    Client direct = cluster.shard(shard).primary().client();
    CHECK(direct.drain(test.database, Document{{"listIndexes", kCollection}})
              .back()["unique"]
              .truthy());
  }
}

TEST_CASE("a drop that the router repeats spares a collection made since", "[collections]") {
  Cluster& cluster = shared_cluster();
  Case test(cluster.router(0));
  test.client.admin(Document{{"enableSharding", test.database}, {"primaryShard", "shard0"}});
  insert_range(test.collection, 0, 1);
  set_fail_point(cluster.shard(0).primary(), "failCommand", R"({"mode": {"times": 1}, "data": {
      "failCommands": ["drop"], "failInternalCommands": true, "errorCode": 189,
      "blockConnection": true, "blockTimeMS": 2000}})");
  auto slow = std::async(std::launch::async, [&] {
    cluster.router(1).client().run(test.database, Document{{"drop", kCollection}});
  });
  std::this_thread::sleep_for(700ms);
  test.run(R"({"drop": "c"})");
  insert_range(test.collection, 0, 3);
  slow.get();
  CHECK(test.count("c") == 3);
}

TEST_CASE("of databases that differ only in case, one is created", "[collections]") {
  Single& single = shared_single();
  for (int round = 0; round < 20; ++round) {
    const std::string stem = new_database();
    const auto create = [&single](const std::string& database) {
      return reply_code(single.client().try_run(database, Document{{"create", kCollection}}));
    };
    auto lower = std::async(std::launch::async, create, stem + "a");
    auto upper = std::async(std::launch::async, create, stem + "A");
    CHECK((lower.get() == ErrorCode::kOk) != (upper.get() == ErrorCode::kOk));
  }
}

TEST_CASE("a transaction reads its own writes through a view", "[collections]") {
  Case test(shared_cluster().router());
  shard_at_zero(test.client, test.database);
  insert_range(test.collection, -2, 2);
  test.run(R"({"create": "v", "viewOn": "c", "pipeline": [{"$match": {"_id": {"$ne": 0}}}]})");
  Collection view = test.client.collection(test.database, "v");
  Session session = test.client.start_session();
  session.start_transaction();
  CHECK(view.find({}, session.options()).size() == 3);
  test.collection.insert_one(Document{{"_id", 9}}, session.options());
  CHECK(view.find({}, session.options()).size() == 4);
  CHECK(view.find().size() == 3);
  session.commit_transaction();
  CHECK(test.run(R"({"explain": {"find": "v"}})")["shards"].as_document().count() == 2);
}

TEST_CASE("updateLookup finds nothing in a later collection of the same name", "[collections]") {
  for (const bool routed : {false, true}) {
    Case test(single_or_router(routed));
    const Document update = parse_json(R"({"$set": {"x": 1}})");
    insert_range(test.collection, 0, 1);
    ChangeStream stream(test.client, {.database = test.database,
                                      .collection = "",
                                      .options = R"({"fullDocument": "updateLookup"})"});
    test.collection.update_one({}, update);
    test.run(R"({"drop": "c"})");
    insert_range(test.collection, 0, 1);
    test.collection.update_one({}, update);
    const std::vector<Document> events = stream.take(4);
    CHECK(has_field(events.front(), "fullDocument", "null"));
    CHECK(has_field(events.back(), "fullDocument", R"({"_id": 0, "x": 1})"));
  }
}

TEST_CASE("a clustered collection moves between shards, and expires by _id", "[collections]") {
  Case test(shared_cluster().router());
  test.client.admin(Document{{"enableSharding", test.database}, {"primaryShard", "shard0"}});
  test.run(R"({"create": "c", "clusteredIndex": {"key": {"_id": 1}, "unique": true}})");
  insert_range(test.collection, -20, 20, Document{{"x", 1}});
  test.collection.insert_one(Document{{"_id", Date{0}}});
  test.run(R"({"createIndexes": "c", "indexes": [{"key": {"x": 1}, "name": "x"}]})");
  shard_at_zero(test.client, test.database);
  CHECK(test.collection.find(Document{{"x", 1}}).size() == 40);
  CHECK(test.run(R"({"validate": "c"})")["valid"].truthy());

  test.run(R"({"collMod": "c", "expireAfterSeconds": 1})");
  for (const auto deadline = Clock::now() + 30s;
       test.count("c") != 40 && Clock::now() < deadline;) {
    std::this_thread::sleep_for(50ms);
  }
  CHECK(test.count("c") == 40);
}

}  // namespace
}  // namespace ostraca::test
