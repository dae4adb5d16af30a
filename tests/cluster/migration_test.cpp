// What a move of a range does at each of its phases, and to each kind of collection.
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <future>

#include "proto/compare.h"
#include "tests/cluster/load.h"
#include "tests/cluster/phase_pause.h"

namespace ostraca::test {
namespace {

constexpr int kSeeds = 200;  // Half of them are in the chunk that moves.

enum class Part { kDonor, kRecipient, kConfig };

struct Phase {
  std::string_view name;
  Part where;
};
constexpr Phase kPhases[] = {
    {"copying", Part::kRecipient}, {"catchingUp", Part::kDonor}, {"frozen", Part::kRecipient},
    {"committed", Part::kConfig},  {"released", Part::kConfig},  {"cleaning", Part::kDonor},
};

struct MoveCase {
  // Its upper chunk is on shard1, which is to be the donor.
  void seed() {
    shard_at_zero(router, database);
    insert_range(collection, -kSeeds / 2, kSeeds / 2, Document{{"kind", "seed"}});
  }

  Server& primary(Part part) {
    if (part == Part::kConfig) return cluster.config().primary();
    return cluster.shard(part == Part::kDonor ? 1 : 0).primary();
  }

  ErrorCode move(std::string_view min, std::string_view to, bool wait_for_delete = false) const {
    const Document command{{"moveRange", name},
                           {"min", parse_json(min)},
                           {"toShard", to},
                           {"waitForDelete", wait_for_delete}};
    return reply_code(cluster.router().client().try_run("admin", command));
  }

  std::future<ErrorCode> start_move(std::string_view min = R"({"_id": 0})") const {
    return std::async(std::launch::async, [this, min] { return move(min, "shard0"); });
  }

  ErrorCode run(const std::string& json) {
    return reply_code(router.try_run(database, parse_json(json)));
  }

  ErrorCode increment_briefly(int id) {
    return run(fmt::format(R"({{"update": "c", "maxTimeMS": {},
        "updates": [{{"q": {{"_id": {}}}, "u": {{"$inc": {{"n": 1}}}}}}]}})",
                           1000 * kSlowdown, id));
  }

  std::int64_t sum_of_stats(std::string_view spec, std::string_view field) {
    const Document sum{{"_id", Value::null()}, {"n", Document{{"$sum", field}}}};
    const Array stages{Document{{"$collStats", parse_json(spec)}}, Document{{"$group", sum}}};
    return collection.aggregate(stages).at(0)["n"].to_long();
  }

  Cluster& cluster = shared_cluster();
  std::string database = new_database();
  std::string name = database + "." + kCollection;
  Client router = cluster.router().client();
  Collection collection = router.collection(database, kCollection);
};

TEST_CASE_METHOD(MoveCase, "no client notices a primary's death at any phase of a move",
                 "[moves]") {
  const Part victim = GENERATE(Part::kDonor, Part::kRecipient, Part::kConfig);
  seed();
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  const Pool second_router(cluster.router(1).uri());
  Worker counter(second_router, Failures::kForbidden, [this](Client& client, int) {
    const Document seeds{{"kind", "seed"}};
    expect_equal(client.collection(database, kCollection).count(seeds), kSeeds, "seeds counted");
  });
  for (const Phase& phase : kPhases) {
    CAPTURE(victim, phase.name);
    std::future<ErrorCode> moved;
    {
      const PhasePause pause(primary(phase.where), phase.name);
      moved = start_move();
      pause.await_hit();
      primary(victim).kill();
    }
    // It must end without the dead server's help.
    REQUIRE(moved.get() == ErrorCode::kOk);
    REQUIRE(upper_chunk_owner(router, database) == "shard0");
    heal(cluster);
    REQUIRE(move(R"({"_id": 0})", "shard1", true) == ErrorCode::kOk);
  }
  counter.finish();
  load.finish_and_check();
  const auto stored = [this](Part part) {
    return primary(part).client().collection(database, kCollection).count();
  };
  CHECK(stored(Part::kDonor) + stored(Part::kRecipient) == collection.count());
}

TEST_CASE_METHOD(MoveCase, "no count includes orphans at any phase of a move", "[moves]") {
  seed();
  for (const Phase& phase : kPhases) {
    // From the commit until both shards know of it, a router may have to wait.
    if (phase.where == Part::kConfig) continue;
    CAPTURE(phase.name);
    std::future<ErrorCode> moved;
    {
      const PhasePause pause(primary(phase.where), phase.name);
      moved = start_move();
      pause.await_hit();
      CHECK(collection.count() == kSeeds);
      CHECK(router.run(database, Document{{"count", kCollection}})["n"].to_long() == kSeeds);
      CHECK(router.run(database, Document{{"collStats", kCollection}})["count"].to_long() ==
            kSeeds);
      CHECK(sum_of_stats(R"({"count": {}})", "$count") == kSeeds);
      CHECK(sum_of_stats(R"({"storageStats": {}})", "$storageStats.count") == kSeeds);
    }
    REQUIRE(moved.get() == ErrorCode::kOk);
    REQUIRE(move(R"({"_id": 0})", "shard1", true) == ErrorCode::kOk);
  }
}

TEST_CASE_METHOD(MoveCase, "a handover holds back only the writes to its range", "[moves]") {
  seed();
  router.admin(Document{{"split", name}, {"middle", Document{{"_id", 50}}}});
  REQUIRE(collection.count() == kSeeds);
  std::future<ErrorCode> moved;
  {
    const PhasePause pause(primary(Part::kRecipient), "frozen");
    moved = start_move();
    pause.await_hit();
    CHECK(collection.find_one(Document{{"_id", 1}}).has_value());
    CHECK(collection.count() == kSeeds);
    CHECK(increment_briefly(50) == ErrorCode::kOk);
    CHECK(run(R"({"insert": "c", "documents": [{"_id": 1000}]})") == ErrorCode::kOk);
    CHECK(increment_briefly(1) == ErrorCode::kMaxTimeMSExpired);
    for (const char* write :
         {R"("insert": "c", "documents": [{"_id": 0.5}])",
          R"("delete": "c", "deletes": [{"q": {"_id": 2}, "limit": 1}])",
          R"("delete": "c", "deletes": [{"q": {"_id": {"$gt": 40}}, "limit": 0}])",
          R"("update": "c", "updates": [{"q": {"_id": 0.5}, "u": {"n": 1}, "upsert": true}])"}) {
      CAPTURE(write);
      CHECK(run(fmt::format(R"({{{}, "maxTimeMS": 100}})", write)) == ErrorCode::kMaxTimeMSExpired);
    }
  }
  REQUIRE(moved.get() == ErrorCode::kOk);
  CHECK(collection.count() == kSeeds + 1);
  CHECK(collection.count(Document{{"n", 1}}) == 1);
}

TEST_CASE_METHOD(MoveCase, "a recipient takes no write while its donor serves reads", "[moves]") {
  seed();
  std::future<ErrorCode> moved;
  {
    const PhasePause pause(primary(Part::kConfig), "committed");
    moved = start_move();
    pause.await_hit();
    CHECK(collection.find_one(Document{{"_id", 1}}).has_value());
    // The second router learns the new placement, which neither shard has heard of.
    const Document insert =
        parse_json(R"({"insert": "c", "documents": [{"_id": 1000}], "maxTimeMS": 200})");
    CHECK(reply_code(cluster.router(1).client().try_run(database, insert)) ==
          ErrorCode::kMaxTimeMSExpired);
  }
  REQUIRE(moved.get() == ErrorCode::kOk);
}

TEST_CASE_METHOD(MoveCase, "a document may join the recipient ahead of its chunk", "[moves]") {
  constexpr int kLarge = 8;  // The last of them is not in the first batch.
  router.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  router.admin(Document{{"shardCollection", name}, {"key", Document{{"a", 1}}}});
  REQUIRE(move(R"({"a": 0})", "shard1") == ErrorCode::kOk);
  insert_range(collection, 0, kLarge, Document{{"a", 1}, {"padding", std::string(1 << 20, 'x')}});
  std::future<ErrorCode> moved;
  {
    const PhasePause pause(primary(Part::kRecipient), "copying");
    moved = start_move(R"({"a": 0})");
    pause.await_hit();
    collection.update_one(Document{{"_id", kLarge - 1}, {"a", 1}},
                          parse_json(R"({"$set": {"a": -1}})"));
  }
  REQUIRE(moved.get() == ErrorCode::kOk);
  CHECK(collection.count() == kLarge);
  CHECK(collection.count(Document{{"a", -1}}) == 1);
}

TEST_CASE_METHOD(MoveCase, "writes to a moving range pause only briefly", "[moves]") {
  seed();
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  for (const char* to : {"shard0", "shard1", "shard0", "shard1"}) {
    move_upper_chunk(router, database, to);
    load.await_progress();
  }
  load.finish_and_check();
  // The benchmark has the real goal. This leaves room for a busy machine.
  load.check_longest_gap("chunk moved", Seconds(1));
}

// Each is JSON. Half of the documents match the filter.
struct Kind {
  const char* options;
  const char* index;
  const char* filter;
};
constexpr Kind kKinds[] = {
    {R"({"clusteredIndex": {"key": {"_id": 1}, "unique": true}})", R"({"key": {"n": 1}})",
     R"({"n": 1})"},
    {R"({"collation": {"locale": "en", "strength": 2}})", R"({"key": {"word": 1}})",
     R"({"word": "ODD"})"},
    {R"({"validator": {"n": {"$type": "int"}}})",
     R"({"key": {"word": 1}, "partialFilterExpression": {"n": 1}})", R"({"word": "odd", "n": 1})"},
    {"{}", R"({"key": {"word": "text"}, "weights": {"word": 3}})",
     R"({"$text": {"$search": "odd"}})"},
    {"{}", R"({"key": {"at": "2dsphere"}})",
     R"({"at": {"$geoWithin": {"$centerSphere": [[10, 10], 0.01]}}})"},
    {"{}", R"({"key": {"at": "2d"}})", R"({"at": {"$geoWithin": {"$box": [[9, 9], [11, 11]]}}})"},
    {"{}", R"({"key": {"$**": 1}})", R"({"at": 10})"},
    {"{}", R"({"key": {"n": 1}, "expireAfterSeconds": 3600})", R"({"n": 1})"},
};

TEST_CASE_METHOD(MoveCase, "each kind of collection and index moves", "[moves]") {
  constexpr int kDocuments = 20;
  const Kind kind = GENERATE(from_range(kKinds));
  CAPTURE(kind.options, kind.index);
  const auto document = [](int number) {
    const int odd = number % 2;
    return Document{{"_id", fmt::format("Id{:02}", number)},
                    {"a", number},
                    {"n", odd},
                    {"word", odd == 1 ? "odd" : "even"},
                    {"at", Array{10 * odd, 10 * odd}}};
  };
  router.admin(Document{{"enableSharding", database}, {"primaryShard", "shard1"}});
  router.run(database, with_fields(Document{{"create", kCollection}}, parse_json(kind.options)));
  const std::string_view key = parse_json(kind.options).has("clusteredIndex") ? "_id" : "a";
  router.admin(Document{{"shardCollection", name},
                        {"key", Document{{key, 1}}},
                        {"collation", Document{{"locale", "simple"}}}});
  const Document index = with_fields(parse_json(kind.index), Document{{"name", "special"}});
  router.run(database, Document{{"createIndexes", kCollection}, {"indexes", Array{index}}});
  for (int number = 0; number < kDocuments; ++number) collection.insert_one(document(number));

  const std::string min = key == "a" ? R"({"a": 10})" : R"({"_id": "Id10"})";
  std::future<ErrorCode> moved;
  {
    const PhasePause pause(primary(Part::kRecipient), "copying");
    moved = start_move(min);
    pause.await_hit();
    collection.delete_one(Document{{"a", 11}});
    collection.insert_one(document(21));
    collection.update_one(Document{{"a", 13}}, parse_json(R"({"$set": {"changed": true}})"));
  }
  REQUIRE(moved.get() == ErrorCode::kOk);

  const Document filter = parse_json(kind.filter);
  const Document hint = filter.has("$text") ? Document() : Document{{"hint", "special"}};
  CHECK(collection.find(filter, hint).size() == kDocuments / 2);
  CHECK(collection.count(Document{{"changed", true}}) == 1);
  CHECK(router.run(database, Document{{"validate", kCollection}})["valid"].truthy());
  Client donor = primary(Part::kDonor).client();
  Client recipient = primary(Part::kRecipient).client();
  for (const Document& listing :
       {Document{{"listIndexes", kCollection}}, Document{{"listCollections", 1}}}) {
    CHECK(
        equal(batch_of(donor.run(database, listing)), batch_of(recipient.run(database, listing))));
  }
  REQUIRE(move(min, "shard1", true) == ErrorCode::kOk);
  CHECK(collection.find(filter, hint).size() == kDocuments / 2);
  CHECK(recipient.collection(database, kCollection).count() == 0);
}

TEST_CASE_METHOD(MoveCase, "a document that falls due during a move expires", "[moves]") {
  seed();
  REQUIRE(run(R"({"createIndexes": "c", "indexes":
      [{"key": {"due": 1}, "name": "due", "expireAfterSeconds": 0}]})") == ErrorCode::kOk);
  const Date due{Date::now().millis + 500};
  collection.insert_one(Document{{"_id", 1000}, {"due", due}});
  std::future<ErrorCode> moved;
  {
    const PhasePause pause(primary(Part::kRecipient), "frozen");
    moved = start_move();
    pause.await_hit();
    poll_until("the document to fall due", [&] { return Date::now().millis > due.millis; });
  }
  REQUIRE(moved.get() == ErrorCode::kOk);
  poll_until("the document to expire", [&] { return collection.count() == kSeeds; });
}

}  // namespace
}  // namespace ostraca::test
