#include <catch2/generators/catch_generators.hpp>
#include <future>

#include "proto/fields.h"
#include "tests/cluster/change_stream.h"
#include "tests/cluster/load.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

Document hello(const Server& server) { return server.client().admin(Document{{"hello", 1}}); }

std::int64_t count_on(const Server& member, const std::string& database) {
  return member.client().collection(database, kCollection).count();
}

void await_count(const Server& member, const std::string& database, std::int64_t count) {
  poll_until(fmt::format("{} documents on {}", count, member.address()),
             [&] { return count_on(member, database) == count; });
}

Document member_entry(ReplicaSet& set, int index, DocumentView more = {}) {
  return with_fields(Document{{"_id", index}, {"host", set.member(index).address()}}, more);
}

TEST_CASE("replSetGetStatus describes every member", "[replica-set]") {
  ReplicaSet& set = shared_set();
  Server& secondary = set.secondary();
  Client primary = set.primary().client();
  const auto states = [&] {
    const Document status = primary.admin(Document{{"replSetGetStatus", 1}});
    std::multiset<std::string> found;
    for (const DocumentView member : Fields(status, "status").documents("members")) {
      found.emplace(member["health"].truthy() ? member["stateStr"].as_string() : "down");
    }
    return found;
  };
  using States = std::multiset<std::string>;
  poll_until("a healthy set",
             [&] { return states() == States{"PRIMARY", "SECONDARY", "SECONDARY"}; });
  secondary.kill();
  poll_until("a member down", [&] { return states() == States{"PRIMARY", "SECONDARY", "down"}; });
  CHECK(reply_code(primary.try_run("admin", Document{{"replSetInitiate", set.default_config()}})) ==
        ErrorCode::kAlreadyInitialized);
}

TEST_CASE("members are added, promoted, preferred and removed under writes", "[replica-set]") {
  ReplicaSet set(3);
  const std::string database = new_database();
  WriteLoad load(set.uri(), database, Failures::kForbidden);
  Server& added = set.launch_member();
  added.wait_until_listening();
  const Document first = member_entry(set, 0);
  const Document second = member_entry(set, 1);
  const Document third = member_entry(set, 2);

  const Document standby{{"votes", 0}, {"priority", 0}};
  reconfigure(set, Array{first, second, third, member_entry(set, 3, standby)});
  const int earlier_inserts = load.acknowledged_inserts();
  poll_until("the standby to catch up",
             [&] { return count_on(added, database) > earlier_inserts; });
  CHECK(hello(added)["passive"].truthy());

  reconfigure(set, Array{first, second, third, member_entry(set, 3)});
  const Document preferred = member_entry(set, 3, Document{{"priority", 5}});
  reconfigure(set, Array{first, second, third, preferred});
  poll_until("the preferred member to lead", [&] { return &set.primary() == &added; });
  load.await_progress();

  reconfigure(set, Array{second, third, preferred});
  CHECK(Fields(hello(added), "hello").strings("hosts").size() == 3);
  // Two of the remaining three are a majority, as they would not be of four.
  set.member(0).kill();
  set.member(1).kill();
  load.finish_and_check();
}

TEST_CASE("a non-voting member does not help to make a majority", "[replica-set]") {
  ReplicaSet set({.initiate = false});
  const Array members{member_entry(set, 0, Document{{"priority", 2}}),
                      member_entry(set, 1, Document{{"priority", 0}}),
                      member_entry(set, 2, Document{{"priority", 0}, {"votes", 0}})};
  set.initiate(Document{{"_id", set.name()}, {"members", members}});
  set.wait_until_ready();
  REQUIRE(&set.primary() == &set.member(0));
  Client client = set.member(0).client();
  Collection collection = client.collection(new_database(), kCollection);
  collection.insert_one(Document{});

  set.member(1).kill();
  const Document concern{{"writeConcern", Document{{"w", "majority"}, {"wtimeout", 200}}}};
  CHECK(thrown_code([&] { collection.insert_one(Document{}, concern); }) != ErrorCode::kOk);
}

TEST_CASE("an unsafe or unsupported configuration is refused", "[replica-set]") {
  ReplicaSet set(3);
  Server& primary = set.primary();
  int leader = 0;
  while (&set.member(leader) != &primary) ++leader;
  const auto with_follower = [&](DocumentView fields) {
    return try_reconfigure(set,
                           Array{member_entry(set, leader), member_entry(set, (leader + 1) % 3),
                                 member_entry(set, (leader + 2) % 3, fields)});
  };
  CHECK(reply_code(with_follower(Document{{"votes", 0}, {"priority", 1}})) != ErrorCode::kOk);
  const Document arbiter{{"arbiterOnly", true}};
  CHECK(reply_code(with_follower(arbiter)) == ErrorCode::kCommandNotSupported);
  const Document delayed{{"priority", 0}, {"secondaryDelaySecs", 5}};
  CHECK(reply_code(with_follower(delayed)) == ErrorCode::kCommandNotSupported);
  CHECK(hello(primary)["setVersion"].to_long() == 1);
}

TEST_CASE("a primary steps down under writes", "[replica-set]") {
  ReplicaSet set(3);
  WriteLoad load(set.uri(), new_database(), Failures::kForbidden);
  Server& old_primary = set.primary();
  const Document step_down{{"replSetStepDown", 60}};
  CHECK(reply_code(set.secondary().client().try_run("admin", step_down)) ==
        ErrorCode::kNotWritablePrimary);
  old_primary.client().admin(step_down);
  CHECK(&set.primary() != &old_primary);
  load.finish_and_check();
  load.check_longest_gap("primary stepped down", Seconds{2.5});
}

TEST_CASE("an index build outlasts a step-down that fails", "[replica-set]") {
  ReplicaSet set(3);
  Server& primary = set.primary();
  for (Server* member : set.servers()) {
    if (member != &primary) member->client().admin(Document{{"replSetFreeze", 600}});
  }
  Client client = primary.client();
  Collection collection = client.collection("d", kCollection);
  insert_range(collection, 0, 50'000);
  const auto last_write = [&] {
    return OwnedValue(client.admin(Document{{"ping", 1}})["operationTime"]);
  };
  const OwnedValue before = last_write();
  auto built = std::async(std::launch::async, [&primary] {
    return reply_code(primary.client().try_run("d", parse_json(R"({"createIndexes": "c",
        "indexes": [{"key": {"n": 1}, "name": "n"}]})")));
  });
  while (compare(last_write(), before) == 0 &&
         built.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout) {
  }

  const Document step_down{{"replSetStepDown", 60}, {"secondaryCatchUpPeriodSecs", 1}};
  CHECK(reply_code(client.try_run("admin", step_down)) == ErrorCode::kExceededTimeLimit);
  CHECK(built.get() == ErrorCode::kOk);
  CHECK(collection.count({}, Document{{"hint", "n"}}) == 50'000);
}

TEST_CASE("a member that was down catches up from the log", "[replica-set]") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  Client client = set.client();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, 100);
  Server& lagging = set.secondary();
  lagging.kill();
  insert_range(collection, 100, 5000);
  collection.delete_many(Document{{"_id", Document{{"$lt", 50}}}});

  lagging.start();
  await_count(lagging, database, 4950);
  CHECK(lagging.process().log().find("installed a copy") == std::string::npos);
}

TEST_CASE("a member that the log has left behind copies a checkpoint", "[replica-set]") {
  // The log is cut only below what has been flushed, which little memory brings about sooner.
  ReplicaSet set({.flags = {"--oplogSize", "1", "--wiredTigerCacheSizeGB", "0.25"}});
  constexpr int kMegabytes = 160;
  const std::string database = new_database();
  Client client = set.client();
  Collection collection = client.collection(database, kCollection);
  collection.insert_one(Document{{"_id", -1}});
  Server& lagging = set.secondary();
  await_count(lagging, database, 1);
  lagging.kill();
  collection.delete_one(Document{{"_id", -1}});
  const Document megabyte{{"padding", std::string(1 << 20, 'x')}};
  for (int id = 0; id < kMegabytes; id += 8) insert_range(collection, id, id + 8, megabyte);
  const Document last_write = client.run(
      database, Document{{"insert", "last"}, {"documents", Array{Document{{"_id", 1}}}}});

  lagging.start();
  await_count(lagging, database, kMegabytes);
  CHECK(lagging.process().log().find("installed a copy") != std::string::npos);
  {
    // The copy has the last write, but not its event.
    Client direct = lagging.client();
    ChangeStream::Request request{.database = database, .preference = ReadPreference::kSecondary};
    ChangeStream from_now(direct, request);
    request.start = Document{{"startAtOperationTime", last_write["operationTime"]}};
    CHECK(thrown_code([&] { ChangeStream(direct, request); }) ==
          ErrorCode::kChangeStreamHistoryLost);
    collection.insert_one(Document{}, Document{{"writeConcern", Document{{"w", 3}}}});
    request.start = Document{{"resumeAfter", from_now.post_batch_token()}};
    CHECK(from_now.take_types(1) == "insert");
    // That token lies between the copy and the first entry after it.
    CHECK(ChangeStream(direct, request).take_types(1) == "insert");
  }
  // It follows the log from there, and its copy is durable.
  lagging.kill();
  lagging.start();
  await_count(lagging, database, kMegabytes + 1);
}

TEST_CASE("write concerns wait for the members that they name", "[replica-set]") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  Client client = set.primary().client();
  Collection collection = client.collection(database, kCollection);
  const auto insert = [&](Value w, int timeout_ms = 0) {
    const Document options{{"writeConcern", Document{{"w", w}, {"wtimeout", timeout_ms}}}};
    return thrown_code([&] { collection.insert_one(Document{}, options); });
  };

  CHECK(insert(3) == ErrorCode::kOk);
  CHECK(insert("everyMember") == ErrorCode::kOk);
  for (const Server* member : set.servers()) CHECK(count_on(*member, database) == 2);
  CHECK(insert(0) == ErrorCode::kOk);
  CHECK(collection.count() == 3);

  set.secondary().freeze();
  CHECK(insert(1) == ErrorCode::kOk);
  CHECK(insert(2) == ErrorCode::kOk);
  CHECK(insert("majority") == ErrorCode::kOk);
  CHECK(insert(3, 100) == ErrorCode::kWriteConcernTimeout);
  CHECK(insert("everyMember", 100) == ErrorCode::kWriteConcernTimeout);
  poll_until("the writes that timed out", [&] { return collection.count() == 8; });

  CHECK(insert(4) == ErrorCode::kUnsatisfiableWriteConcern);
  CHECK(insert("noSuchMode") == ErrorCode::kUnknownReplWriteConcern);
}

TEST_CASE("a secondary serves only reads that allow it", "[replica-set]") {
  const RawConnection secondary(shared_set().secondary());
  const Document find{{"find", kCollection}};
  const Document allowed{{"$readPreference", Document{{"mode", "secondaryPreferred"}}}};
  const Document insert{{"insert", kCollection}, {"documents", Array{Document{}}}};
  const Document linearizable{{"readConcern", Document{{"level", "linearizable"}}}};
  const auto code = [&](DocumentView command) { return reply_code(secondary.run("any", command)); };
  CHECK(code(find) == ErrorCode::kNotPrimaryNoSecondaryOk);
  CHECK(code(with_fields(find, allowed)) == ErrorCode::kOk);
  CHECK(code(insert) == ErrorCode::kNotWritablePrimary);
  CHECK(code(with_fields(with_fields(find, allowed), linearizable)) ==
        ErrorCode::kNotWritablePrimary);
}

TEST_CASE("a driver finds members by their tags and staleness", "[replica-set]") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  const Document everywhere{{"writeConcern", Document{{"w", 3}}}};
  const Date before = Date::now();
  set.client().collection(database, kCollection).insert_one(Document{}, everywhere);

  const Server& secondary = set.secondary();
  const Document state = hello(secondary);
  const Fields last_write(Fields(state, "hello").document("lastWrite"), "lastWrite");
  // It may be rounded down to a second.
  CHECK(last_write.required("lastWriteDate", Type::kDate).as_date().millis > before.millis - 1000);

  const auto read_from = [&](const Server& member) {
    Client client(with_option(
        set.uri(),
        fmt::format("readPreference=secondary&maxStalenessSeconds=90&"
                    "readPreferenceTags=member:127.0.0.1%3A{}&serverSelectionTimeoutMS={}",
                    member.port(), 1000 * kSlowdown)));
    return client.collection(database, kCollection).find().size();
  };
  CHECK(read_from(secondary) == 1);
  CHECK(thrown_code([&] { read_from(set.primary()); }) ==
        ErrorCode::kFailedToSatisfyReadPreference);
}

TEST_CASE("a router finds members by their tags and staleness", "[replica-set]") {
  Cluster& cluster = shared_cluster();
  ReplicaSet& shard = cluster.shard(0);
  tag_members(shard);
  const std::string database = new_database();
  Client client = cluster.router().client();
  client.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  const Document everywhere{{"writeConcern", Document{{"w", "everyMember"}}}};
  client.collection(database, kCollection).insert_one(Document{}, everywhere);

  const RawConnection router(cluster.router());
  const auto can_read = [&](const char* mode, const Array& tags, int staleness = 90) {
    const Document preference{{"mode", mode}, {"tags", tags}, {"maxStalenessSeconds", staleness}};
    const Document reply = router.run(database, Document{{"find", kCollection},
                                                         {"maxTimeMS", 500 * kSlowdown},
                                                         {"$readPreference", preference}});
    return reply["ok"].truthy() && batch_of(reply).count() == 1;
  };
  Server& secondary = shard.secondary();
  const Document its_tag{{"member", secondary.address()}};
  const Document primarys_tag{{"member", shard.primary().address()}};
  poll_until("the router to learn the tags", [&] { return can_read("secondary", {its_tag}); });
  CHECK(can_read("nearest", {primarys_tag}));
  CHECK_FALSE(can_read("secondary", {primarys_tag}));
  CHECK_FALSE(can_read("secondary", {its_tag}, 5));  // The least staleness allowed is 90 seconds.

  secondary.kill();
  CHECK_FALSE(can_read("secondary", {its_tag}));
  CHECK(can_read("secondary", {its_tag, Document{}}));
  CHECK(can_read("secondaryPreferred", {its_tag}));
}

// Each of the next cases runs on a replica set, and then on two shards through a router.
Client open_collection(bool sharded, const std::string& database) {
  if (!sharded) return shared_set().client();
  Client router = shared_cluster().client();
  shard_at_zero(router, database);
  return router;
}

TEST_CASE("every read concern sees acknowledged writes", "[replica-set]") {
  const bool sharded = GENERATE(false, true);
  const std::string database = new_database();
  Client client = open_collection(sharded, database);
  Collection collection = client.collection(database, kCollection);
  const auto find = [&](DocumentView concern) {
    return client.run(database, Document{{"find", kCollection}, {"readConcern", concern}});
  };
  insert_range(collection, -2, 2);
  for (const char* level : {"local", "available", "majority", "linearizable", "snapshot"}) {
    CAPTURE(sharded, level);
    CHECK(batch_of(find(Document{{"level", level}})).count() == 4);
  }
  CHECK_THROWS_AS(find(Document{{"level", "noSuchLevel"}}), Error);

  const Document snapshot = find(Document{{"level", "snapshot"}});
  const ClusterTime then = Fields(snapshot["cursor"].as_document(), "cursor").time("atClusterTime");
  collection.delete_many({});
  CHECK(batch_of(find(Document{{"level", "snapshot"}, {"atClusterTime", then}})).count() == 4);
  CHECK(batch_of(find(Document{{"level", "snapshot"}})).empty());
}

TEST_CASE("a causal session reads its own writes from secondaries", "[replica-set]") {
  const bool sharded = GENERATE(false, true);
  CAPTURE(sharded);
  const std::string database = new_database();
  Client client = open_collection(sharded, database);
  const Session session = client.start_session();
  Collection writer = client.collection(database, kCollection);
  Collection reader = client.collection(database, kCollection, ReadPreference::kSecondary);
  for (int count = 1; count <= 50; ++count) {
    writer.insert_one(Document{{"_id", count % 2 == 0 ? count : -count}}, session.options());
    REQUIRE(std::ssize(reader.find({}, session.options())) == count);
  }
}

}  // namespace
}  // namespace ostraca::test
