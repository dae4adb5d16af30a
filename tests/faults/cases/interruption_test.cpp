#include <catch2/catch_test_macros.hpp>

#include "proto/json.h"
#include "tests/faults/testbed.h"

namespace ostraca::test {
namespace {

TEST_CASE("an index build ends, though the router that asked for it has died") {
  Testbed testbed({.routers = 1, .shard_members = {1}});
  Node& shard = testbed.nodes().front();
  Node& router = *testbed.routers().front();
  Client(testbed.patient_uri()).collection("db", "c").insert_one(Document{{"x", 1}});

  shard.stall_disk();
  Client impatient = Client::direct(router.address(), "socketTimeoutMS=500");
  CHECK_THROWS(impatient.run(
      "db", parse_json(R"({"createIndexes": "c", "indexes": [{"key": {"x": 1}, "name": "x"}]})")));
  router.kill();
  Client direct = Client::direct(shard.address());
  const Document builds = parse_json(R"({"currentOp": 1, "command.createIndexes": "c"})");
  poll_until("the request to end",
             [&] { return direct.admin(builds)["inprog"].as_document().empty(); });
  testbed.restore();

  // This waits for every build, and then needs the index.
  Client client(testbed.patient_uri());
  CHECK_NOTHROW(client.admin(parse_json(R"({"shardCollection": "db.c", "key": {"x": 1}})")));
}

TEST_CASE("a transaction reads a view whose database has moved since its snapshot") {
  Testbed testbed({.routers = 1, .shard_members = {1, 1}});
  Client client(testbed.patient_uri());
  client.admin(Document{{"enableSharding", "db"}, {"primaryShard", "shard0"}});
  client.admin(parse_json(R"({"shardCollection": "db.c", "key": {"_id": 1}})"));
  client.collection("db", "c").insert_one(Document{});
  client.run("db", parse_json(R"({"create": "v", "viewOn": "c", "pipeline": []})"));

  Session session = client.start_session();
  session.start_transaction();
  REQUIRE(client.collection("db", "c").find({}, session.options()).size() == 1);
  client.admin(Document{{"movePrimary", "db"}, {"to", "shard1"}});
  CHECK(client.collection("db", "v").find({}, session.options()).size() == 1);
}

}  // namespace
}  // namespace ostraca::test
