#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

struct ProfiledCluster {
  ProfiledCluster() {
    shard_at_zero(router, database);
    insert_range(collection, -5, 5);
    REQUIRE(level_after(router, 2) == 0);
  }

  // Sets the level, and gives the one before.
  std::int64_t level_after(Client& client, int level) const {
    return client.run(database, Document{{"profile", level}})["was"].to_long();
  }

  std::vector<Document> entries(const char* filter) {
    return other.collection(database, "system.profile").find(parse_json(filter));
  }

  Cluster& cluster = shared_cluster();
  Client router = cluster.client();
  Client other{cluster.router(1).uri()};
  std::string database = new_database();
  Collection collection = router.collection(database, kCollection);
};

TEST_CASE_METHOD(ProfiledCluster, "every router shows each shard's part of a profiled command") {
  collection.find(Document{{"x", 1}}, Document{{"sort", Document{{"y", 1}}}});
  collection.find(Document{{"_id", 3}});
  collection.update_many(Document{{"z", 1}}, parse_json(R"({"$set": {"z": 2}})"));

  const std::vector<Document> broadcast = entries(R"({"command.filter.x": 1})");
  REQUIRE(broadcast.size() == 2);
  CHECK_FALSE(broadcast[0]["replicaSet"].identical(broadcast[1]["replicaSet"]));
  CHECK(entries(R"({"command.filter.x": 1, "nShards": 2, "planSummary": "COLLSCAN",
                    "docsExamined": 5, "hasSortStage": true})")
            .size() == 2);
  CHECK(entries(R"({"command.filter._id": 3, "nShards": 1, "nreturned": 1})").size() == 1);
  CHECK(entries(R"({"op": "update", "nShards": 2, "docsExamined": 5})").size() == 2);
  CHECK(level_after(other, 0) == 2);
  CHECK(level_after(router, -1) == 0);
}

TEST_CASE_METHOD(ProfiledCluster, "a router drops and resizes the profile on every shard") {
  collection.find();
  level_after(router, 0);
  router.run(database, Document{{"drop", "system.profile"}});
  CHECK(entries("{}").empty());

  router.run(
      database,
      parse_json(R"({"create": "system.profile", "capped": true, "size": 99999, "max": 2})"));
  level_after(router, 2);
  for (int i = 0; i < 4; ++i) collection.find();
  level_after(router, 0);
  CHECK(entries("{}").size() == 4);
}

TEST_CASE("a dropped database leaves no profile, even on a shard that had none of its data") {
  Client router = shared_cluster().client();
  const std::string database = new_database();
  router.run(database, Document{{"profile", 2}});
  router.run(database, Document{{"dropDatabase", 1}});

  shard_at_zero(router, database);
  router.collection(database, kCollection).find();
  CHECK(router.collection(database, "system.profile").find().empty());
}

}  // namespace
}  // namespace ostraca::test
