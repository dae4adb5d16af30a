#include <catch2/generators/catch_generators.hpp>
#include <future>

#include "tests/cluster/load.h"

namespace ostraca::test {
namespace {

constexpr int kSeeds = 1000;  // Half of them are in the chunk that moves.
constexpr int kMoves = 8;

std::string other_shard(const std::string& shard) {
  return shard == "shard0" ? "shard1" : "shard0";
}

// A collection with inserts, updateMany and scans running on it, through two routers.
class BusyCollection {
 public:
  BusyCollection(Cluster& cluster, Failures failures)
      : cluster_(cluster),
        database_(seed(cluster)),
        second_router_(cluster.router(1).uri()),
        load_(cluster.uri(), database_, failures),
        updater_(second_router_, failures, [this](Client& client, int) { update_all(client); }),
        scanner_(second_router_, failures, [this](Client& client, int) { scan(client); }) {}

  void move_to(const std::string& shard) const {
    Client router = cluster_.router().client();
    move_upper_chunk(router, database_, shard);
  }

  std::string owner() const {
    Client router = cluster_.router().client();
    return upper_chunk_owner(router, database_);
  }

  void await_progress() const {
    updater_.await_progress(1);
    scanner_.await_progress(1);
  }

  void finish_and_check() {
    await_progress();
    updater_.finish();
    scanner_.finish();
    load_.finish_and_check();
    Client router = cluster_.router().client();
    Collection collection = router.collection(database_, kCollection);
    // An updateMany that failed may have reached any part of the collection.
    const Document once_each{{"$gte", updater_.succeeded()},
                             {"$lte", updater_.succeeded() + updater_.failed()}};
    CHECK(collection.count(Document{{"kind", "seed"}}) == kSeeds);
    CHECK(collection.count(Document{{"updates", once_each}}) == kSeeds);
    CHECK(collection.count(Document{{"kind", "seed"}}, Document{{"hint", "kind_1"}}) == kSeeds);
  }

 private:
  static std::string seed(Cluster& cluster) {
    std::string database = new_database();
    Client router = cluster.router().client();
    shard_at_zero(router, database);
    const Document index{{"key", Document{{"kind", 1}}}, {"name", "kind_1"}};
    router.run(database, Document{{"createIndexes", kCollection}, {"indexes", Array{index}}});
    Collection collection = router.collection(database, kCollection);
    insert_range(collection, -kSeeds / 2, kSeeds / 2,
                 Document{{"kind", "seed"}, {"updates", 0}, {"padding", std::string(500, 'x')}});
    return database;
  }

  void update_all(Client& client) const {
    const Document result =
        client.collection(database_, kCollection)
            .update_many(Document{{"kind", "seed"}}, Document{{"$inc", Document{{"updates", 1}}}});
    expect_equal(result["modifiedCount"].to_long(), kSeeds, "documents changed by updateMany");
  }

  // In small batches, so that a cursor is open when a chunk changes hands.
  void scan(Client& client) const {
    const int acknowledged = load_.acknowledged_inserts();
    std::set<std::int64_t> ids;
    int seeds = 0;
    int inserted = 0;
    client.collection(database_, kCollection)
        .find_each({}, Document{{"batchSize", 100}}, [&](DocumentView row) {
          const bool first_sight = ids.insert(row["_id"].to_long()).second;
          expect_equal(first_sight ? 1 : 2, 1, "copies of a document in a scan");
          if (row["kind"].identical("seed")) ++seeds;
          if (row["kind"].identical("inserted")) ++inserted;
        });
    expect_equal(seeds, kSeeds, "seeds in a scan");
    expect_equal(std::min(inserted, acknowledged), acknowledged, "earlier inserts in a scan");
  }

  Cluster& cluster_;
  std::string database_;
  Pool second_router_;
  WriteLoad load_;
  Worker updater_;
  Worker scanner_;
};

TEST_CASE("a chunk moves back and forth under writes and scans", "[sharding]") {
  BusyCollection busy(shared_cluster(), Failures::kForbidden);
  for (int move = 0; move < kMoves; ++move) {
    const std::string to = other_shard(busy.owner());
    busy.move_to(to);
    REQUIRE(busy.owner() == to);
    // Every other move follows at once, while the donor may still be cleaning up.
    if (move % 2 == 1) busy.await_progress();
  }
  busy.finish_and_check();
}

TEST_CASE("a move survives the death of a primary that takes part in it", "[sharding]") {
  const std::string victim = GENERATE("donor", "recipient", "config");
  // Of a move's usual time: one kill during the copy, and one near the handover.
  const double fraction = GENERATE(0.3, 0.8);
  CAPTURE(victim, fraction);
  Cluster& cluster = shared_cluster();
  BusyCollection busy(cluster, Failures::kAllowed);
  const Clock::time_point began = Clock::now();
  busy.move_to("shard0");
  const Seconds usual = Clock::now() - began;

  ReplicaSet& set =
      victim == "config" ? cluster.config() : cluster.shard(victim == "donor" ? 0 : 1);
  Server& primary = set.primary();
  auto move =
      std::async(std::launch::async, [&] { return thrown_code([&] { busy.move_to("shard1"); }); });
  std::this_thread::sleep_for(usual * fraction);
  primary.kill();
  // The move may fail, but it must end, and without the dead server's help.
  const ErrorCode outcome = move.get();
  CAPTURE(outcome);
  if (outcome == ErrorCode::kOk) CHECK(busy.owner() == "shard1");
  busy.await_progress();

  heal(cluster);
  for (const char* shard : {"shard1", "shard0"}) {
    poll_until("a later move", [&] {
      busy.move_to(shard);
      return busy.owner() == shard;
    });
  }
  busy.finish_and_check();
}

struct TwoRouters {
  TwoRouters() {
    shard_at_zero(fresh, database);
    insert_range(through_fresh, -10, 10);
    REQUIRE(through_stale.count() == 20);
  }

  Cluster& cluster = shared_cluster();
  std::string database = new_database();
  Client fresh = cluster.router(0).client();
  Client stale = cluster.router(1).client();
  Collection through_fresh = fresh.collection(database, kCollection);
  Collection through_stale = stale.collection(database, kCollection);
};

TEST_CASE_METHOD(TwoRouters, "a router that missed a move gives right answers", "[sharding]") {
  const Document five{{"_id", 5}};
  const Document increment{{"$inc", Document{{"n", 1}}}};
  // Each request is the first that the second router makes after a move.
  const auto move = [&] {
    move_upper_chunk(fresh, database, other_shard(upper_chunk_owner(fresh, database)));
  };
  for (int direction = 0; direction < 2; ++direction) {
    move();
    CHECK(through_stale.find_one(five).has_value());
    move();
    CHECK(through_stale.find({}, Document{{"sort", Document{{"_id", -1}}}}).size() == 20);
    move();
    CHECK(through_stale.update_one(five, increment)["modifiedCount"].to_long() == 1);
    move();
    CHECK(through_stale.update_many({}, increment)["modifiedCount"].to_long() == 20);
    move();
    through_stale.insert_one(Document{{"_id", 100}});
    CHECK(through_fresh.find_one(Document{{"_id", 100}}).has_value());
    move();
    CHECK(through_stale.delete_one(Document{{"_id", 100}})["deletedCount"].to_long() == 1);
    move();
    CHECK(through_stale.count() == 20);
  }
  CHECK(through_fresh.count(Document{{"n", 2}}) == 19);
  CHECK(through_fresh.find_one(five).value()["n"].to_long() == 4);
}

TEST_CASE_METHOD(TwoRouters, "a router that missed a drop gives right answers", "[sharding]") {
  SECTION("the collection is gone") { fresh.run(database, Document{{"drop", kCollection}}); }
  SECTION("it is back, under another shard key") {
    fresh.run(database, Document{{"drop", kCollection}});
    fresh.admin(Document{{"shardCollection", database + "." + kCollection},
                         {"key", Document{{"_id", "hashed"}}}});
  }
  SECTION("its database is back, on another shard") {
    fresh.run(database, Document{{"dropDatabase", 1}});
    fresh.admin(Document{{"enableSharding", database}, {"primaryShard", "shard1"}});
  }
  insert_range(through_stale, -5, 5);
  CHECK(through_stale.count() == 10);
  CHECK(through_fresh.count() == 10);
  for (int id = -5; id < 5; ++id) CHECK(through_fresh.find_one(Document{{"_id", id}}).has_value());
}

TEST_CASE("a router that missed shardCollection gives right answers", "[sharding]") {
  Cluster& cluster = shared_cluster();
  const std::string database = new_database();
  Client fresh = cluster.router(0).client();
  Client stale = cluster.router(1).client();
  Collection collection = stale.collection(database, kCollection);
  CHECK(collection.count() == 0);  // It may remember that there is no such database.
  fresh.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  insert_range(collection, -10, 10);

  shard_at_zero(fresh, database);
  fresh.collection(database, kCollection).insert_one(Document{{"_id", 10}});
  CHECK(collection.count() == 21);
}

}  // namespace
}  // namespace ostraca::test
