// Changes of a collection's definition, against transactions, chunk moves and other changes.

#include <future>

#include "tests/cluster/change_stream.h"

namespace ostraca::test {
namespace {

struct Changing {
  explicit Changing(const Server& server = shared_single().server()) : client(server.client()) {}

  Document run(std::string_view json) { return client.run(database, parse_json(json)); }
  void create_index() {
    run(R"({"createIndexes": "c", "indexes": [{"key": {"k": 1}, "name": "k"}]})");
  }
  void prepare_unique() {
    run(R"({"collMod": "c", "index": {"name": "k", "prepareUnique": true}})");
  }
  void make_unique() {
    prepare_unique();
    run(R"({"collMod": "c", "index": {"name": "k", "unique": true}})");
  }

  void take_snapshot() {
    Collection other = client.collection(database, "other");
    other.insert_one(Document());
    session.start_transaction();
    other.find_one({}, session.options());
  }
  ErrorCode insert_in_transaction(Collection& target, int key) {
    return thrown_code([&] { target.insert_one(Document{{"k", key}}, session.options()); });
  }

  void place_database() {
    client.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  }
  void shard_on_key(bool unique) {
    client.admin(Document{
        {"shardCollection", database + ".c"}, {"key", Document{{"k", 1}}}, {"unique", unique}});
    client.admin(
        Document{{"moveChunk", database + ".c"}, {"find", Document{{"k", 1}}}, {"to", "shard1"}});
  }

  Client client;
  std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  Session session = client.start_session();
};

TEST_CASE("an index made unique holds against a transaction with an older snapshot", "[index]") {
  Changing test;
  const Document taken{{"k", 1}};
  SECTION("the value is taken after the conversion") {
    test.create_index();
    test.make_unique();
    test.take_snapshot();
    test.collection.insert_one(taken);
    CHECK(test.insert_in_transaction(test.collection, 2) == ErrorCode::kOk);
  }
  SECTION("the value is taken before the conversion") {
    test.create_index();
    test.take_snapshot();
    test.collection.insert_one(taken);
    test.make_unique();
  }
  SECTION("the snapshot lacks the index") {
    test.collection.insert_one(taken);
    test.take_snapshot();
    test.create_index();
    test.make_unique();
  }
  CHECK(test.insert_in_transaction(test.collection, 1) == ErrorCode::kWriteConflict);
  CHECK(test.collection.count() == 1);
}

TEST_CASE("a transaction cannot write to a collection renamed since its snapshot",
          "[collections]") {
  Changing test;
  test.collection.insert_one(Document{{"k", 1}});
  test.take_snapshot();
  test.client.admin(
      Document{{"renameCollection", test.database + ".c"}, {"to", test.database + ".renamed"}});
  Collection renamed = test.client.collection(test.database, "renamed");
  CHECK(test.insert_in_transaction(renamed, 2) == ErrorCode::kWriteConflict);
}

TEST_CASE("a transaction cannot write to a name that is a view in its snapshot", "[collections]") {
  Changing test;
  test.run(R"({"create": "c", "viewOn": "other", "pipeline": []})");
  test.take_snapshot();
  test.run(R"({"drop": "c"})");
  CHECK(test.insert_in_transaction(test.collection, 1) == ErrorCode::kWriteConflict);
}

TEST_CASE("a chunk takes its duplicates along while an index is prepared to be unique", "[index]") {
  Changing test(shared_cluster().router());
  test.place_database();
  insert_range(test.collection, 0, 2, Document{{"k", 1}});
  test.create_index();
  test.prepare_unique();
  test.shard_on_key(false);
  CHECK(test.collection.count() == 2);
  CHECK(thrown_code([&] { test.collection.insert_one(Document{{"k", 1}}); }) ==
        ErrorCode::kDuplicateKey);
}

TEST_CASE("an index made unique serves a unique shard key", "[index]") {
  Changing test(shared_cluster().router());
  test.place_database();
  test.collection.insert_one(Document{{"k", 1}});
  test.create_index();
  test.make_unique();
  test.shard_on_key(true);
  CHECK(thrown_code([&] { test.collection.insert_one(Document{{"k", 1}}); }) ==
        ErrorCode::kDuplicateKey);
}

TEST_CASE("every shard keeps a clustered index of any name when another is dropped", "[index]") {
  Changing test(shared_cluster().router());
  test.place_database();
  test.run(R"({"create": "c", "clusteredIndex": {"key": {"_id": 1}, "unique": true,
                                                 "name": "own"}})");
  insert_range(test.collection, -5, 5);
  test.create_index();
  shard_at_zero(test.client, test.database);
  test.run(R"({"dropIndexes": "c", "index": "k"})");
  CHECK(test.collection.find().size() == 10);
}

TEST_CASE("a clustered index needs a name that can be a field's", "[index]") {
  Changing test;
  const Document index{
      {"key", Document{{"_id", 1}}}, {"unique", true}, {"name", std::string_view("a\0b", 3)}};
  CHECK(reply_code(test.client.try_run(test.database,
                                       Document{{"create", "c"}, {"clusteredIndex", index}})) ==
        ErrorCode::kCannotCreateIndex);
}

TEST_CASE("an update beside an indexed path leaves the index valid", "[index]") {
  Changing test;
  test.run(R"({"createIndexes": "c", "indexes": [{"key": {"k": 1, "o.x": 1}, "name": "k"}]})");
  test.collection.insert_one(Document());
  test.collection.update_one({}, parse_json(R"({"$set": {"o.y": 1}})"));
  CHECK(test.run(R"({"validate": "c"})")["valid"].truthy());
}

TEST_CASE("an insert is reported before the delete that makes room for it", "[collections]") {
  Changing test;
  test.run(R"({"create": "c", "capped": true, "size": 4096, "max": 1})");
  ChangeStream stream(test.client, {test.database});
  insert_range(test.collection, 0, 2);
  CHECK(stream.take_types(3) == "insert insert delete");
}

TEST_CASE("upserts that race with values equal in their collation make one document", "[index]") {
  constexpr int kRounds = 200;
  Changing test;
  test.run(R"({"create": "c", "collation": {"locale": "en", "strength": 2}})");
  const auto upsert = [&test](const std::string& letter) {
    Client own = shared_single().server().client();
    Collection target = own.collection(test.database, kCollection);
    for (int round = 0; round < kRounds; ++round) {
      target.update_one(Document{{"k", letter + std::to_string(round)}},
                        parse_json(R"({"$inc": {"n": 1}})"), Document{{"upsert", true}});
    }
  };
  auto other = std::async(std::launch::async, upsert, "A");
  upsert("a");
  other.get();
  CHECK(test.collection.count() == kRounds);
}

TEST_CASE("a change of indexes does not wait for a write to many documents", "[index]") {
  Cluster& cluster = shared_cluster();
  Changing test(cluster.router());
  shard_at_zero(test.client, test.database);
  insert_range(test.collection, -5, 5, Document{{"n", 0}});
  set_fail_point(cluster.shard(1).primary(), "failCommand",
                 fmt::format(R"({{"mode": {{"times": 1}}, "data": {{"failCommands": ["update"],
                     "failInternalCommands": true, "blockConnection": true, "blockTimeMS": {}}}}})",
                             3000 * kSlowdown));
  auto updating = std::async(std::launch::async, [&] {
    Client own = cluster.router().client();
    return own.collection(test.database, kCollection)
        .update_many({}, parse_json(R"({"$inc": {"n": 1}})"));
  });
  const Document updated{{"n", 1}};
  poll_until("the first shard's part", [&] { return test.collection.count(updated) >= 5; });
  test.create_index();
  CHECK(test.collection.count(updated) == 5);
  CHECK(updating.get()["modifiedCount"].to_long() == 10);
  CHECK(test.collection.count(updated) == 10);
}

TEST_CASE("a backup cannot read a view as if it were an empty collection", "[collections]") {
  Changing test(shared_cluster().router());
  test.place_database();
  test.run(R"({"create": "v", "viewOn": "c", "pipeline": []})");
  const Document read{{"readSnapshot", "v"},
                      {"time", test.run(R"({"create": "c"})")["operationTime"]},
                      {"shard", "shard0"}};
  CHECK(reply_code(test.client.try_run(test.database, read)) ==
        ErrorCode::kCommandNotSupportedOnView);
}

}  // namespace
}  // namespace ostraca::test
