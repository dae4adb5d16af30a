#include <catch2/catch_test_macros.hpp>

#include "proto/json.h"
#include "tests/faults/testbed.h"

namespace ostraca::test {
namespace {

constexpr std::chrono::seconds kYear = std::chrono::days(365);

TEST_CASE("a retry is applied once, though the clock has jumped past its session's life") {
  Testbed testbed({.shard_members = {1}});
  Node& node = testbed.nodes().front();
  Client client(testbed.patient_uri());
  const Session session = client.start_session();
  const Document increment = parse_json(R"({"findAndModify": "c", "query": {"_id": 1},
      "update": {"$inc": {"n": 1}}, "upsert": true, "new": true, "txnNumber": {"$numberLong": "1"}})");
  const auto send = [&] {
    const Document reply = client.run("db", increment, ReadPreference::kPrimary, session.options());
    return reply["value"].as_document()["n"].to_long();
  };
  REQUIRE(send() == 1);

  node.set_clock_offset(std::chrono::minutes(45));
  client.collection("db", "other").insert_one(Document{});
  node.stop();  // Which flushes, and so sweeps the outcomes.
  testbed.restore();
  poll_until("the driver to reconnect",
             [&] { return client.admin(Document{{"ping", 1}}).has("ok"); });
  CHECK(send() == 1);
}

TEST_CASE("a primary whose clock was a year ahead leaves the cluster working") {
  Testbed testbed({.routers = 2, .shard_members = {1, 1}});
  Client client(testbed.patient_uri());
  client.admin(parse_json(R"({"shardCollection": "db.c", "key": {"_id": "hashed"}})"));
  Collection collection = client.collection("db", "c");
  int count = 0;
  const auto write_and_read = [&] {
    for (int i = 0; i < 20; ++i) collection.insert_one(Document{{"_id", count++}});
    Session session = client.start_session();
    session.start_transaction();
    collection.update_many({}, parse_json(R"({"$inc": {"n": 1}})"), session.options());
    session.commit_transaction();
    CHECK(collection.count(parse_json(R"({"n": {"$gt": 0}})")) == count);
  };

  Node& wrong = testbed.nodes().front();
  wrong.set_clock_offset(kYear);
  write_and_read();
  wrong.set_clock_offset({});
  write_and_read();
}

TEST_CASE("a secondary reads at a time that another shard's wrong clock has made") {
  Testbed testbed({.routers = 1, .shard_members = {1, 2}});
  Client client(testbed.patient_uri());
  for (const char* shard : {"shard0", "shard1"}) {
    client.admin(Document{{"enableSharding", shard}, {"primaryShard", shard}});
    client.collection(shard, "c").insert_one(Document{});
  }
  testbed.nodes().front().set_clock_offset(kYear);
  Session session = client.start_session();
  client.collection("shard0", "c").insert_one(Document{}, session.options());
  Collection other = client.collection("shard1", "c", ReadPreference::kSecondary);
  CHECK(other.find({}, session.options()).size() == 1);
}

}  // namespace
}  // namespace ostraca::test
