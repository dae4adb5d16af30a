#include <algorithm>
#include <numeric>

#include "tests/cluster/change_stream.h"
#include "tests/cluster/load.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kChunkBytes = 1 << 20;
constexpr int kPaddingBytes = 10'000;
constexpr int kDocumentsPerChunk = 104;
constexpr auto kPatience = kSlowdown * std::chrono::seconds(60);

ReplicaSet::Options spare_shard(const std::string& name) {
  return {.name = name, .members = 1, .flags = {"--shardsvr"}};
}

// One collection with chunks of 1 MB, whose primary shard is shard0.
struct Balanced {
  explicit Balanced(Cluster& cluster) : router(cluster.client()) {
    router.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  }

  // Runs a command whose subject is the collection's full name.
  Document manage(std::string_view command, std::string_view fields = "{}") {
    return router.try_run("admin", with_fields(Document{{command, name}}, parse_json(fields)));
  }
  void must(std::string_view command, std::string_view fields) {
    const Document reply = manage(command, fields);
    INFO(to_json(reply));
    REQUIRE(reply_code(reply) == ErrorCode::kOk);
  }

  void shard(std::string_view key = R"({"_id": 1})") {
    must("shardCollection", fmt::format(R"({{"key": {}}})", key));
    must("configureCollectionBalancing", R"({"chunkSize": 1})");
  }

  void fill(int first, int last, DocumentView fields = {}) {
    const Document padding{{"kind", "seed"}, {"padding", std::string(kPaddingBytes, 'x')}};
    insert_range(collection, first, last, with_fields(padding, fields));
  }

  std::vector<Document> chunks() {
    const Document entry =
        *router.collection("config", "collections").find_one(Document{{"_id", name}});
    return router.collection("config", "chunks")
        .find(Document{{"uuid", entry["uuid"]}}, parse_json(R"({"sort": {"min": 1}})"));
  }

  // The digit of each chunk's shard.
  std::string owners() {
    std::string digits;
    for (const Document& chunk : chunks()) digits += chunk["shard"].as_string().back();
    return digits;
  }

  void await_compliance() {
    poll_until(
        "the collection to be balanced",
        [&] { return manage("balancerCollectionStatus")["balancerCompliant"].truthy(); },
        kPatience);
  }

  // By direct connections, so the orphans must be gone too.
  void check_even(const std::vector<ReplicaSet*>& shards, int seeds) {
    await_compliance();
    std::vector<std::int64_t> counts;
    poll_until("each document to be stored once", [&] {
      counts.clear();
      for (ReplicaSet* shard : shards) {
        counts.push_back(
            shard->client().collection(database, kCollection).count(Document{{"kind", "seed"}}));
      }
      return std::accumulate(counts.begin(), counts.end(), std::int64_t{0}) == seeds;
    });
    const auto [least, most] = std::ranges::minmax(counts);
    CHECK((most - least) * kPaddingBytes < 3 * kChunkBytes);
  }

  Document remove(std::string_view shard) { return router.admin(Document{{"removeShard", shard}}); }
  void await_removal(std::string_view shard) {
    poll_until(
        "the shard to be removed", [&] { return remove(shard)["state"].identical("completed"); },
        kPatience);
  }

  std::string database = new_database();
  std::string name = database + "." + kCollection;
  Client router;
  Collection collection = router.collection(database, kCollection);
};

TEST_CASE("a cluster grows from two shards to four and back under load", "[balancer]") {
  constexpr int kSeeds = 1600;
  Cluster cluster({.shards = 2, .routers = 2});
  ReplicaSet third(spare_shard("shard2"));
  ReplicaSet fourth(spare_shard("shard3"));
  Balanced data(cluster);
  data.shard();
  data.fill(-kSeeds / 2, kSeeds / 2);
  ChangeStream stream(data.router, {.database = data.database,
                                    .stages = R"([{"$match": {"fullDocument.kind": "last"}}])"});
  const Pool pool(cluster.uri());
  WriteLoad load(cluster.uri(), data.database, Failures::kForbidden);
  Worker updater(pool, Failures::kForbidden, [&](Client& client, int round) {
    Collection collection = client.collection(data.database, kCollection);
    const Document some{{"_id", Document{{"$mod", Array{40, 0}}}}, {"kind", "seed"}};
    const Document result = collection.update_many(some, Document{{"$inc", Document{{"n", 1}}}});
    expect_equal(result["modifiedCount"].to_long(), kSeeds / 40, "documents changed");
    expect_equal(collection.count(Document{{"n", round + 1}}), kSeeds / 40,
                 "documents changed once");
  });
  data.check_even({&cluster.shard(0), &cluster.shard(1)}, kSeeds);

  for (const ReplicaSet* added : {&third, &fourth}) {
    data.router.admin(Document{{"addShard", added->connection_string()}});
  }
  data.check_even({&cluster.shard(0), &cluster.shard(1), &third, &fourth}, kSeeds);
  Client idle_router = cluster.router(1).client();
  Collection stale = idle_router.collection(data.database, kCollection);
  CHECK(stale.count(Document{{"kind", "seed"}}) == kSeeds);

  CHECK(data.remove("shard2")["state"].identical("started"));
  CHECK(data.remove("shard3")["remaining"].as_document()["chunks"].to_long() > 0);
  data.await_removal("shard2");
  data.await_removal("shard3");
  data.check_even({&cluster.shard(0), &cluster.shard(1)}, kSeeds);
  updater.finish();
  load.finish_and_check();

  // Nothing waits for a removed shard, whether it still runs or not.
  data.collection.insert_one(Document{{"_id", kSeeds}, {"kind", "last"}});
  CHECK(stream.take_types(1) == "insert");
  fourth.kill_all();
  CHECK(stale.count(Document{{"kind", "seed"}}) == kSeeds);
  data.collection.insert_one(Document{{"_id", -kSeeds}, {"kind", "last"}});
  CHECK(stream.take_types(1) == "insert");
  CHECK(stream.resumptions() == 0);
  for (const Document& round : data.router.collection("config", "actionlog").find()) {
    INFO(to_json(round));
    CHECK_FALSE(round["details"].as_document()["errorOccured"].truthy());
  }

  data.router.admin(Document{{"addShard", third.connection_string()}});
  data.check_even({&cluster.shard(0), &cluster.shard(1), &third}, kSeeds);
}

TEST_CASE("a small hot range is shared out", "[balancer]") {
  constexpr int kHot = 400;
  Cluster cluster;
  Balanced data(cluster);
  data.shard();
  insert_range(data.collection, 0, kHot);
  poll_until(
      "a part of the range to move",
      [&] {
        data.collection.update_many({}, Document{{"$inc", Document{{"n", 1}}}});
        return data.owners() != "0";
      },
      kPatience);
  const std::vector<Document> chunks = data.chunks();
  REQUIRE(data.owners() == "010");
  const auto id_at = [&](std::string_view end) {
    return chunks[1][end].as_document()["_id"].to_long();
  };
  CHECK(id_at("max") - id_at("min") > kHot / 8);
  CHECK(id_at("max") - id_at("min") < kHot * 3 / 4);
}

TEST_CASE("a key that is too large is flagged, and still leaves a draining shard", "[balancer]") {
  Cluster cluster;
  Balanced data(cluster);
  data.router.admin(Document{{"balancerStop", 1}});
  data.shard(R"({"k": 1})");
  data.fill(0, 5 * kDocumentsPerChunk, Document{{"k", 1}});
  data.fill(-10, 0, Document{{"k", 2}});
  data.must("configureCollectionBalancing", R"({"enableBalancing": false})");
  const auto rounds = [&] {
    return data.router.admin(Document{{"balancerStatus", 1}})["numBalancerRounds"].to_long();
  };
  const std::int64_t before = rounds();
  data.router.admin(Document{{"balancerStart", 1}});
  poll_until("a round", [&] { return rounds() > before; });
  data.router.admin(Document{{"balancerStop", 1}});
  CHECK(data.owners() == "0");

  data.must("configureCollectionBalancing", R"({"enableBalancing": true})");
  data.router.admin(Document{{"balancerStart", 1}});
  data.await_compliance();
  CHECK(data.owners() == "01");
  CHECK(data.chunks()[0]["jumbo"].truthy());

  const Document started = data.remove("shard0");
  CHECK(has_field(started, "dbsToMove", fmt::format(R"(["{}"])", data.database)));
  CHECK(reply_code(data.router.try_run("admin", Document{{"removeShard", "shard1"}})) ==
        ErrorCode::kIllegalOperation);
  data.await_compliance();
  CHECK(data.owners() == "11");
  CHECK(data.remove("shard0")["state"].identical("ongoing"));
  CHECK(reply_code(data.manage("moveChunk", R"({"find": {"k": 1}, "to": "shard0"})")) ==
        ErrorCode::kShardNotFound);
  CHECK(data.chunks()[0]["jumbo"].truthy());
  data.must("clearJumboFlag", R"({"find": {"k": 1}})");
  CHECK_FALSE(data.chunks()[0].has("jumbo"));
}

TEST_CASE("the flag goes from a key that is no longer too large", "[balancer]") {
  Cluster cluster;
  Balanced data(cluster);
  data.shard(R"({"k": 1})");
  data.fill(0, 4 * kDocumentsPerChunk, Document{{"k", 1}});
  const auto is_flagged = [&] { return data.chunks()[0]["jumbo"].truthy(); };
  data.router.admin(Document{{"balancerStart", 1}});
  poll_until("the flag", is_flagged, kPatience);
  data.router.admin(Document{{"balancerStop", 1}});
  data.collection.delete_many({});
  data.router.admin(Document{{"balancerStart", 1}});
  poll_until("its end", [&] { return !is_flagged(); }, kPatience);
}

TEST_CASE("moveRange finds a missing bound by size, and neighbours merge", "[balancer]") {
  Balanced data(shared_cluster());
  data.shard();
  data.fill(0, 400);
  data.must("moveRange", R"({"min": {"_id": 10}, "toShard": "shard1"})");
  data.must("moveRange", R"({"max": {"_id": 390}, "toShard": "shard1"})");
  REQUIRE(data.owners() == "01010");
  CHECK(data.chunks()[1]["max"].as_document()["_id"].to_long() == 10 + kDocumentsPerChunk);
  CHECK(data.chunks()[3]["min"].as_document()["_id"].to_long() == 390 - kDocumentsPerChunk);

  for (const int id : {1, 2, 20, 30, 395})
    data.must("split", fmt::format(R"({{"middle": {{"_id": {}}}}})", id));
  REQUIRE(data.owners() == "0001110100");
  for (const char* bounds :
       {R"({"bounds": [{"_id": 1}, {"_id": 20}]})", R"({"bounds": [{"_id": 1}, {"_id": 5}]})",
        R"({"bounds": [{"_id": 2}, {"_id": 1}]})"}) {
    CHECK(reply_code(data.manage("mergeChunks", bounds)) == ErrorCode::kIllegalOperation);
  }
  data.must("mergeChunks", R"({"bounds": [{"_id": 10}, {"_id": 30}]})");
  CHECK(data.owners() == "000110100");
  data.must("mergeAllChunksOnShard", R"({"shard": "shard0"})");
  CHECK(data.owners() == "011010");
  data.must("configureCollectionBalancing", R"({"defragmentCollection": true})");
  CHECK(data.owners() == "01010");
  CHECK(data.collection.count() == 400);
}

TEST_CASE("zones are split by hash beforehand, follow a rename and go with a drop", "[balancer]") {
  Balanced data(shared_cluster());
  const char* presplit = R"({"key": {"site": 1, "id": "hashed"}, "presplitHashedZones": true})";
  CHECK(reply_code(data.manage("shardCollection", presplit)) == ErrorCode::kBadValue);
  for (const char* shard : {"shard0", "shard1"}) {
    data.router.admin(Document{{"addShardToZone", shard}, {"zone", "both"}});
  }
  data.must("updateZoneKeyRange",
            R"({"min": {"site": "a"}, "max": {"site": "b"}, "zone": "both"})");
  CHECK(reply_code(data.manage("shardCollection", R"({"key": {"id": 1}})")) ==
        ErrorCode::kInvalidOptions);
  data.must("shardCollection", presplit);
  CHECK(data.owners() == "0010");
  CHECK(has_field(data.chunks()[2], "min", R"({"site": "a", "id": {"$numberLong": "0"}})"));

  Collection tags = data.router.collection("config", "tags");
  data.must("renameCollection", fmt::format(R"({{"to": "{}.other"}})", data.database));
  CHECK(tags.count(Document{{"ns", data.database + ".other"}}) == 1);
  data.router.run(data.database, Document{{"drop", "other"}});
  CHECK(tags.count(Document{{"tag", "both"}}) == 0);
  for (const char* shard : {"shard0", "shard1"}) {
    data.router.admin(Document{{"removeShardFromZone", shard}, {"zone", "both"}});
  }
}

TEST_CASE("a replica set brings its databases into the cluster", "[balancer]") {
  Cluster cluster({.shards = 1});
  Client router = cluster.client();
  router.collection("taken", kCollection).insert_one(Document{{"_id", 1}});
  ReplicaSet filled(spare_shard("filled"));
  Client direct = filled.client();
  for (const char* database : {"own", "Taken"}) {
    direct.collection(database, kCollection).insert_one(Document{{"_id", 2}});
  }
  const Document add{{"addShard", filled.connection_string()}};
  CHECK(reply_code(router.try_run("admin", add)) == ErrorCode::kOperationFailed);
  direct.run("Taken", Document{{"dropDatabase", 1}});
  router.admin(add);
  router.admin(add);
  Collection own = router.collection("own", kCollection);
  own.insert_one(Document{{"_id", 3}});
  router.admin(Document{{"shardCollection", "own.c"}, {"key", Document{{"_id", 1}}}});
  router.admin(
      Document{{"moveRange", "own.c"}, {"min", Document{{"_id", 3}}}, {"toShard", "shard0"}});
  CHECK(own.count() == 2);
}

}  // namespace
}  // namespace ostraca::test
