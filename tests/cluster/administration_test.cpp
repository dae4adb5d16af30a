#include <catch2/generators/catch_generators.hpp>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kUserWritesBlocked{371};

// Takes minutes over a few thousand documents, and touches no other collection.
Document endless_query(const std::string& comment) {
  return with_fields(parse_json(R"({"find": "c", "filter": {"$expr": {"$lt": [{"$reduce": {
      "input": {"$range": [0, {"$add": [200000, {"$abs": "$_id"}]}]},
      "initialValue": 0, "in": {"$add": ["$$value", "$$this"]}}}, 0]}}})"),
                     Document{{"comment", comment}, {"maxTimeMS", 60'000}});
}

std::vector<Document> operations(Client& client, const std::string& comment, bool local) {
  const Array pipeline{Document{{"$currentOp", Document{{"localOps", local}}}},
                       Document{{"$match", Document{{"command.comment", comment}}}}};
  return client.drain("admin",
                      Document{{"aggregate", 1}, {"pipeline", pipeline}, {"cursor", Document()}});
}

Document insert_of(int id) {
  return {{"insert", kCollection}, {"documents", Array{Document{{"_id", id}}}}};
}

Document block_writes(bool blocked) { return {{"setUserWriteBlockMode", 1}, {"global", blocked}}; }

}  // namespace

TEST_CASE("killOp through a router stops the work on every shard") {
  Cluster& cluster = shared_cluster();
  Client router = cluster.router().client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Collection collection = router.collection(database, kCollection);
  insert_range(collection, -4000, 4000);

  const RawConnection victim(cluster.router());
  victim.send(command_message(database, endless_query(database)));
  poll_until("both shards run the query",
             [&] { return operations(router, database, false).size() == 2; });

  const bool local = GENERATE(true, false);
  for (const Document& operation : operations(router, database, local)) {
    router.admin(Document{{"killOp", 1}, {"op", operation["opid"]}});
  }
  CHECK(reply_code(victim.receive().body) == ErrorCode::kInterrupted);
  poll_until("the shards stop", [&] { return operations(router, database, false).empty(); });
  CHECK(reply_code(victim.run(database, Document{{"count", kCollection}})) == ErrorCode::kOk);
}

TEST_CASE("an fsync lock holds back writes but not reads") {
  const Server& server = shared_single().server();
  Client client = server.client();
  const std::string database = new_database();
  client.run(database, insert_of(1));

  client.admin(Document{{"fsync", 1}, {"lock", true}});
  const RawConnection writer(server);
  writer.send(
      command_message(database, with_fields(insert_of(2), Document{{"comment", database}})));
  poll_until("the write arrives", [&] { return !operations(client, database, true).empty(); });
  CHECK(reply_code(
            client.try_run(database, with_fields(insert_of(3), Document{{"maxTimeMS", 50}}))) ==
        ErrorCode::kMaxTimeMSExpired);
  CHECK(client.collection(database, kCollection).count() == 1);

  client.admin(Document{{"fsyncUnlock", 1}});
  CHECK(reply_code(writer.receive().body) == ErrorCode::kOk);
  CHECK(client.collection(database, kCollection).count() == 2);
}

TEST_CASE("a block on writes reaches every router, and outlives a shard's primary") {
  Cluster& cluster = shared_cluster();
  Client router = cluster.router(0).client();
  Client other = cluster.router(1).client();
  const std::string database = new_database();
  shard_at_zero(router, database);

  router.admin(block_writes(true));
  CHECK(reply_code(other.try_run(database, insert_of(-1))) == kUserWritesBlocked);
  CHECK(reply_code(other.try_run(database, Document{{"drop", kCollection}})) == kUserWritesBlocked);
  cluster.shard(1).primary().kill();
  heal(cluster);
  CHECK(reply_code(cluster.shard(1).primary().client().try_run(database, insert_of(1))) ==
        kUserWritesBlocked);

  router.admin(block_writes(false));
  CHECK(other.collection(database, kCollection).count() == 0);
  CHECK(reply_code(other.try_run(database, insert_of(1))) == ErrorCode::kOk);
}

TEST_CASE("the default write concern applies to writes without one, after a restart too") {
  Single single;
  single.server().client().admin(
      Document{{"setDefaultRWConcern", 1}, {"defaultWriteConcern", Document{{"w", 2}}}});
  single.server().restart();
  Client client = single.client();
  CHECK(reply_code(client.try_run("d", insert_of(1))) == ErrorCode::kUnsatisfiableWriteConcern);
  const Document own{{"writeConcern", Document{{"w", 1}}}};
  CHECK(reply_code(client.try_run("d", with_fields(insert_of(2), own))) == ErrorCode::kOk);
}

TEST_CASE("the counters count documents, and top forgets a dropped collection") {
  Client client = shared_single().server().client();
  const std::string database = new_database();
  const std::string name = database + "." + kCollection;
  const auto inserts = [&] {
    return client.admin(Document{{"serverStatus", 1}})["opcounters"]
        .as_document()["insert"]
        .to_long();
  };
  const auto top = [&] {
    return Document(client.admin(Document{{"top", 1}})["totals"].as_document());
  };

  const std::int64_t before = inserts();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, 7);
  CHECK(inserts() == before + 7);
  REQUIRE(top().has(name));
  CHECK(top()[name].as_document()["insert"].as_document()["count"].to_long() == 1);
  client.run(database, Document{{"drop", kCollection}});
  CHECK_FALSE(top().has(name));
}

TEST_CASE("commands between nodes are hidden, and those that Ostraca lacks are refused by name") {
  Cluster& cluster = shared_cluster();
  for (Server* server : {&cluster.router(), &cluster.shard(0).primary()}) {
    const Document listed = server->client().admin(Document{{"listCommands", 1}});
    for (const Element& command : listed["commands"].as_document()) {
      CHECK(command.name.starts_with('_') == (command.name == "_mergeAuthzCollections"));
    }
    CHECK(reply_code(server->client().try_run("admin", Document{{"applyOps", Array{}}})) ==
          ErrorCode::kCommandNotSupported);
  }
  CHECK(reply_code(cluster.router().client().try_run("admin", Document{{"_cancel", 1}})) ==
        ErrorCode::kCommandNotFound);
}

}  // namespace ostraca::test
