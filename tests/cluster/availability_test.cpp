// What goes on working while a whole shard, the config servers or one slow member is out of reach.
#include <catch2/generators/catch_generators.hpp>

#include "tests/cluster/change_stream.h"

namespace ostraca::test {
namespace {

constexpr int kRowsOnEach = 300;  // More than a shard's first batch.
constexpr Seconds kPromptly{1};

enum class Fault { kKill, kFreeze };

void take_down(ReplicaSet& set, Fault fault) {
  for (Server* member : set.servers()) {
    if (fault == Fault::kKill) {
      member->kill();
    } else {
      member->freeze();
    }
  }
}

bool is_partial(DocumentView reply) {
  return reply["cursor"].as_document()["partialResultsReturned"].truthy();
}

struct Outage {
  Outage() {
    shard_at_zero(router, database);
    insert_range(collection, -kRowsOnEach, kRowsOnEach);
  }

  Document run_promptly(DocumentView command, DocumentView options = {}) {
    const Clock::time_point began = Clock::now();
    Document reply = router.run(database, command, ReadPreference::kPrimary, options);
    CHECK(Seconds(Clock::now() - began).count() < kPromptly.count() * kSlowdown);
    return reply;
  }

  // Reads, writes and a transaction, all on the ids from `first` on.
  void work_promptly(int first) {
    const Document increment{{"$inc", Document{{"n", 1}}}};
    const Document some{{"_id", Document{{"$gte", first}, {"$lt", first + 20}}}};
    const Clock::time_point began = Clock::now();
    CHECK(collection.find_one(Document{{"_id", first}}).has_value());
    collection.insert_one(Document{{"_id", first + 0.5}});
    CHECK(collection.update_many(some, increment)["modifiedCount"].to_long() == 21);
    Session session = router.start_session();
    session.start_transaction();
    CHECK(collection.delete_many(some, session.options())["deletedCount"].to_long() == 21);
    session.commit_transaction();
    CHECK(collection.count(some) == 0);
    CHECK(Seconds(Clock::now() - began).count() < 2 * kPromptly.count() * kSlowdown);
  }

  Cluster& cluster = shared_cluster();
  std::string database = new_database();
  Client router = cluster.router().client();
  Collection collection = router.collection(database, kCollection);
};

TEST_CASE_METHOD(Outage, "a shard that is down holds up nothing else", "[availability]") {
  const Fault fault = GENERATE(Fault::kKill, Fault::kFreeze);
  CAPTURE(fault);
  const Document all =
      parse_json(R"({"find": "c", "allowPartialResults": true, "batchSize": 1000})");
  const Document whole = run_promptly(all);
  CHECK(batch_of(whole).count() == 2 * kRowsOnEach);
  CHECK_FALSE(is_partial(whole));
  Session session = router.start_session();
  const Document opened = run_promptly(
      parse_json(
          R"({"find": "c", "allowPartialResults": true, "batchSize": 1, "sort": {"_id": -1}})"),
      session.options());

  take_down(cluster.shard(1), fault);
  const Document rest = run_promptly(
      Document{{"getMore", opened["cursor"].as_document()["id"]}, {"collection", kCollection}},
      session.options());
  CHECK(is_partial(rest));
  CHECK(batch_of(rest).count() >= kRowsOnEach);
  for (const char* more : {"{}", R"({"readConcern": {"level": "snapshot"}})"}) {
    const Document half = run_promptly(with_fields(all, parse_json(more)));
    CHECK(batch_of(half).count() == kRowsOnEach);
    CHECK(is_partial(half));
  }
  const Document none = run_promptly(with_fields(all, parse_json(R"({"filter": {"_id": 1}})")));
  CHECK(batch_of(none).empty());
  CHECK(is_partial(none));
  CHECK(reply_code(router.try_run(database, parse_json(R"({"find": "c", "maxTimeMS": 200})"))) ==
        ErrorCode::kMaxTimeMSExpired);

  work_promptly(-100);
  // Of two new databases, one would otherwise go to each shard.
  for (int i = 0; fault == Fault::kKill && i < 2; ++i) {
    router.collection(new_database(), kCollection).insert_one(Document{});
  }
  heal(cluster);
  poll_until("whole results", [&] { return !is_partial(router.run(database, all)); });
}

TEST_CASE_METHOD(Outage, "a slow shard is not taken for a dead one", "[availability]") {
  set_fail_point(cluster.shard(1).primary(), "failCommand", R"({"mode": {"times": 1}, "data":
      {"failCommands": ["find"], "failInternalCommands": true,
       "blockConnection": true, "blockTimeMS": 1200}})");
  const Document reply = router.run(
      database, parse_json(R"({"find": "c", "allowPartialResults": true, "batchSize": 1000})"));
  CHECK(batch_of(reply).count() == 2 * kRowsOnEach);
  CHECK_FALSE(is_partial(reply));
}

TEST_CASE_METHOD(Outage, "reads, writes and streams go on without the config servers",
                 "[availability]") {
  const Fault fault = GENERATE(Fault::kKill, Fault::kFreeze);
  CAPTURE(fault);
  ChangeStream stream(router, {database});
  collection.update_one(Document{{"_id", 100}}, parse_json(R"({"$set": {"n": 1}})"));
  REQUIRE(stream.take_types(1) == "update");
  take_down(cluster.config(), fault);
  work_promptly(-10);
  CHECK(stream.take_types(2) == "insert update");
  CHECK(collection.count() == 2 * kRowsOnEach - 20);
  // The router knows the database, so its primary shard can make a collection by itself.
  run_promptly(parse_json(R"({"insert": "new", "documents": [{}]})"));
  heal(cluster);
}

TEST_CASE_METHOD(Outage, "a hedged read takes the first answer and ends the other request",
                 "[availability]") {
  ReplicaSet& set = cluster.shard(1);
  Server& slow = set.secondary();
  const Document find = parse_json(R"({"find": "c", "filter": {"_id": {"$gte": 0}}, "batchSize": 1,
      "singleBatch": true, "$readPreference": {"mode": "nearest", "hedge": {"enabled": true}}})");
  const auto status = [](Server& member) {
    return member.client().admin(Document{{"serverStatus", 1}});
  };
  const auto open_cursors = [&] {
    std::int64_t total = 0;
    for (Server* member : set.servers()) {
      const Document all = status(*member);
      total += all["metrics"]
                   .as_document()["cursor"]
                   .as_document()["open"]
                   .as_document()["total"]
                   .to_long();
    }
    return total;
  };
  const std::int64_t cursors_before = open_cursors();
  const auto configure = [&](std::string_view mode) {
    const Document data = parse_json(R"({"failCommands": ["find"], "failInternalCommands": true,
        "blockConnection": true, "blockTimeMS": 600000})");
    const Document command{{"configureFailPoint", "failCommand"}, {"mode", mode}, {"data", data}};
    return slow.client().admin(command)["count"].to_long();
  };

  const std::int64_t earlier_hits = configure("alwaysOn");
  poll_until("the slow member to be asked thrice", [&] {
    run_promptly(find);
    return configure("alwaysOn") >= earlier_hits + 3;
  });
  configure("off");
  poll_until("the slow requests to be cancelled", [&] {
    const Document running =
        slow.client().admin(Document{{"currentOp", 1}, {"command.find", kCollection}});
    return running["inprog"].as_document().empty();
  });
  // Now both members of a race open a cursor.
  for (int i = 0; i < 10; ++i) run_promptly(find);
  poll_until("the losers' cursors to be closed", [&] { return open_cursors() <= cursors_before; });

  slow.freeze();
  for (const Clock::time_point began = Clock::now(); Clock::now() - began < kPromptly;) {
    run_promptly(find);
  }
  heal(cluster);
}

}  // namespace
}  // namespace ostraca::test
