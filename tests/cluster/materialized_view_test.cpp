#include <atomic>
#include <future>

#include "tests/cluster/phase_pause.h"
#include "tests/cluster/resharding.h"
#include "tests/cluster/view_twins.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kDividesByZero{4848401};

Array stages(std::string_view json) {
  const Document parsed = parse_json(fmt::format(R"({{"stages": {}}})", json));
  return Array(Document(parsed["stages"].as_document()));
}

Array totals() {
  return stages(R"([{"$group": {"_id": {"a": {"$mod": ["$_id", 5]}, "b": {"$mod": ["$_id", 7]}},
      "sum": {"$sum": "$_id"}, "least": {"$min": "$_id"}, "most": {"$maxN": {"input": "$_id", "n": 2}}}}])");
}

bool holds(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

struct ViewCase {
  ErrorCode run(std::string_view json) {
    return reply_code(client.try_run(database, parse_json(json)));
  }
  void rename(std::string_view from, std::string_view to) {
    client.admin(Document{{"renameCollection", fmt::format("{}.{}", database, from)},
                          {"to", fmt::format("{}.{}", database, to)},
                          {"dropTarget", true}});
  }

  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
};

void check_kept(const ViewTwins& view) {
  CHECK(view.check_equal() == ErrorCode::kOk);
  poll_until("the groups to be kept", [&view] { return view.reads_kept_groups(); });
  CHECK(view.check_equal() == ErrorCode::kOk);
}

TEST_CASE_METHOD(ViewCase, "a pipeline that cannot be kept is refused by name", "[views]") {
  constexpr std::pair<std::string_view, std::string_view> kRefusals[] = {
      {R"([{"$match": {}}])", "no $group"},
      {R"([{"$sort": {"a": 1}}, {"$group": {"_id": 1}}])", "stage 0 ($sort)"},
      {R"([{"$unset": "a"}, {"$group": {"_id": 1, "p": {"$push": "$a"}}}])", "'p' uses $push"},
      {R"([{"$set": {"a": {"$rand": {}}}}, {"$group": {"_id": 1}}])", "($set): $rand"},
      {R"([{"$match": {"$sampleRate": 0.5}}, {"$group": {"_id": 1}}])", "$sampleRate"},
      {R"([{"$group": {"_id": {"$year": "$$NOW"}}}])", "($group): $$NOW"}};
  for (const auto& [pipeline, reason] : kRefusals) {
    const Document reply = client.try_run(database, Document{{"create", "v"},
                                                             {"viewOn", kCollection},
                                                             {"pipeline", stages(pipeline)},
                                                             {"materialized", true}});
    CAPTURE(to_json(reply));
    CHECK(reply_code(reply) == ErrorCode::kOptionNotSupportedOnView);
    CHECK(holds(to_json(reply), reason));
  }
  CHECK(run(R"({"create": "v", "materialized": true})") == ErrorCode::kInvalidOptions);
  const ViewTwins view(client, database, "v", totals());
  CHECK(run(R"({"create": "w", "viewOn": "v", "pipeline": [{"$group": {"_id": 1}}],
                "materialized": true})") == ErrorCode::kOptionNotSupportedOnView);
}

TEST_CASE_METHOD(ViewCase, "a filter on the group key reads only those groups", "[views]") {
  insert_range(collection, 0, 350);
  const ViewTwins view(client, database, "v", stages(R"([{"$group": {"sum": {"$sum": 1},
      "_id": {"a": {"$mod": ["$_id", 5]}, "b": {"$mod": ["$_id", 7]}}}}, {"$set": {"c": 1, "key": "$_id", "first": "$_id.a"}}])"));
  constexpr std::pair<std::string_view, int> kFilters[] = {
      {R"({"_id": {"a": 1, "b": 2}})", 1},
      {R"({"_id.a": 1})", 7},
      {R"({"_id.a": {"$in": [1, 3]}, "_id.b": {"$gte": 2, "$lt": 5}})", 6},
      {R"({"_id.a": {"$gt": 2}, "c": 1})", 14},
      {R"({"first": 1, "key.b": {"$gt": 4}})", 2},
      {R"({"_id.b": 1})", 35}};
  for (const auto& [json, groups] : kFilters) {
    const std::string plan = view.explain(parse_json(json));
    CAPTURE(plan);
    CHECK(holds(plan, fmt::format(R"("totalKeysExamined" : {},)", groups)));
    CHECK(holds(plan, R"("totalDocsExamined" : 0,)"));
    view.check_equal(parse_json(json));
  }
}

TEST_CASE_METHOD(ViewCase, "a document that the stages fail on fails reads, not writes",
                 "[views]") {
  const ViewTwins view(
      client, database, "v",
      stages(R"([{"$group": {"_id": "$_id", "sum": {"$sum": {"$divide": [1, "$d"]}}}}])"));
  insert_range(collection, 0, 3, Document{{"d", 2}});
  insert_range(collection, 3, 5, Document{{"d", 0}});
  CHECK(view.check_equal(Document{{"_id", 1}}) == kDividesByZero);
  collection.delete_one(Document{{"_id", 3}});
  CHECK(view.check_equal() == kDividesByZero);
  collection.update_one(Document{{"_id", 4}}, Document{{"$inc", Document{{"d", 1}}}});
  check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "a document that adds too much is read by scanning", "[views]") {
  const ViewTwins view(client, database, "v", stages(R"([{"$unwind": "$list"},
      {"$group": {"_id": null, "top": {"$top": {"output": "$text", "sortBy": {"list": 1}}}}}])"));
  insert_range(collection, 0, 1, Document{{"list", Array{7}}, {"text", "short"}});
  insert_range(collection, 1, 2,
               Document{{"list", Array{1, 2, 3, 4, 5}}, {"text", std::string(1 << 20, 'x')}});
  CHECK(view.check_equal() == ErrorCode::kOk);
  CHECK_FALSE(view.reads_kept_groups());
  collection.delete_one(Document{{"_id", 1}});
  check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "a write does not wait for a billion unwound rows", "[views]") {
  const ViewTwins view(client, database, "v", stages(R"([{"$unwind": "$a"}, {"$unwind": "$b"},
      {"$unwind": "$c"}, {"$match": {"$expr": {"$lt": [{"$add": ["$a", "$b", "$c"]}, 0]}}},
      {"$group": {"_id": "$a"}}])"));
  Builder elements;
  for (int element = 0; element < 1000; ++element) elements.push(element);
  const Array many = elements.finish_array();
  insert_range(collection, 0, 1, Document{{"a", -9}, {"b", Array{1, 2}}, {"c", 3}});
  insert_range(collection, 1, 2, Document{{"a", many}, {"b", many}, {"c", many}});
  CHECK(run(R"({"find": "v", "maxTimeMS": 50})") == ErrorCode::kMaxTimeMSExpired);
  collection.delete_one(Document{{"_id", 1}});
  check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "a write can be interrupted in a view's expression", "[views]") {
  const ViewTwins view(client, database, "v", stages(R"([{"$group": {"_id": {"$reduce": {
      "input": {"$range": [0, "$n"]}, "initialValue": 0, "in": {"$add": ["$$value",
      {"$size": {"$range": [0, "$n"]}}]}}}}}])"));
  insert_range(collection, 0, 1, Document{{"n", 3}});
  CHECK(run(R"({"insert": "c", "documents": [{"n": 100000}], "maxTimeMS": 50})") ==
        ErrorCode::kMaxTimeMSExpired);
  check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "a write succeeds that has no room for its views' changes", "[views]") {
  std::vector<ViewTwins> views;
  for (int view = 0; view < 8; ++view) {
    const Document top = parse_json(R"({"$top": {"output": "$text", "sortBy": {"_id": 1}}})");
    const Document group{{"$group", Document{{"_id", view}, {"top", top}}}};
    views.emplace_back(client, database, fmt::format("v{}", view), Array{group});
  }
  insert_range(collection, 0, 1, Document{{"text", std::string(3'500'000, 'x')}});
  const Document replacement{{"text", std::string(3'000'000, 'y')}};
  collection.update_one(Document{{"_id", 0}}, Document{{"$set", replacement}});
  check_kept(views.front());
  collection.delete_one(Document{{"_id", 0}});
  for (const ViewTwins& view : views) check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "a refused or trimmed document leaves no trace in a view", "[views]") {
  REQUIRE(run(R"({"create": "c", "capped": true, "size": 100000, "max": 20})") == ErrorCode::kOk);
  const ViewTwins view(client, database, "v", totals());
  insert_range(collection, 0, 50);
  CHECK(run(R"({"insert": "c", "ordered": false, "documents": [{"_id": 60}, {"_id": 49},
                {"_id": 61}]})") == ErrorCode::kDuplicateKey);
  check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "a view follows appends to a long array, read or not", "[views]") {
  Builder elements;
  for (int element = 0; element < 5000; ++element) elements.push(element);
  insert_range(collection, 0, 3, Document{{"list", elements.finish_array()}, {"n", 0}});
  const Document append = parse_json(R"({"$push": {"list": -7}, "$inc": {"n": 1}})");
  const ViewTwins beside(client, database, "v",
                         stages(R"([{"$group": {"_id": null, "sum": {"$sum": "$n"}}}])"));
  collection.update_many({}, append);
  check_kept(beside);
  const ViewTwins within(client, database, "w", stages(R"([{"$group": {"_id": null,
      "sum": {"$sum": {"$size": "$list"}}, "last": {"$min": {"$last": "$list"}}}}])"));
  collection.update_one(Document{{"_id", 1}}, append);
  collection.delete_one(Document{{"_id", 2}});
  check_kept(beside);
  check_kept(within);
}

TEST_CASE_METHOD(ViewCase, "a materialized view follows the name of its source", "[views]") {
  const ViewTwins view(client, database, "v", totals());
  insert_range(collection, 0, 20);
  CHECK(view.reads_kept_groups());
  rename(kCollection, "old");
  CHECK(client.collection(database, "v").count() == 0);
  insert_range(collection, 100, 110);
  CHECK(view.reads_kept_groups());
  view.check_equal();
  rename("old", kCollection);
  check_kept(view);
  collection.aggregate(stages(R"([{"$limit": 7}, {"$out": "c"}])"));
  CHECK(view.reads_kept_groups());
  view.check_equal();
  rename(kCollection, "old");
  client.collection(database, "old").aggregate(stages(R"([{"$out": "c"}])"));
  CHECK(view.reads_kept_groups());
  view.check_equal();
  REQUIRE(run(R"({"drop": "c"})") == ErrorCode::kOk);
  REQUIRE(run(R"({"create": "c", "clusteredIndex": {"key": {"_id": 1}, "unique": true}})") ==
          ErrorCode::kOk);
  insert_range(collection, 0, 40);
  collection.delete_many(parse_json(R"({"_id": {"$gt": 30}})"));
  insert_range(collection, 35, 38);
  check_kept(view);
}

TEST_CASE_METHOD(ViewCase, "collMod changes what a view keeps, and listing shows it", "[views]") {
  insert_range(collection, 0, 20);
  const ViewTwins view(client, database, "v", totals());
  const ViewTwins sibling(client, database, "w", totals());
  const auto options = [this] {
    const Document list{{"listCollections", 1}, {"filter", Document{{"name", "v"}}}};
    return Document(client.drain(database, list).at(0)["options"].as_document());
  };
  CHECK(options()["materialized"].identical(true));
  REQUIRE(run(R"({"collMod": "v", "materialized": false})") == ErrorCode::kOk);
  CHECK_FALSE(options().has("materialized"));
  CHECK_FALSE(view.reads_kept_groups());
  REQUIRE(run(R"({"collMod": "v", "materialized": true})") == ErrorCode::kOk);
  CHECK(run(R"({"collMod": "v", "pipeline": []})") == ErrorCode::kOptionNotSupportedOnView);
  for (const char* name : {"v", "v_plain"}) {
    const Array pipeline = stages(R"([{"$group": {"_id": null, "sum": {"$avg": "$_id"}}}])");
    client.run(database, Document{{"collMod", name}, {"pipeline", pipeline}});
  }
  CHECK(view.reads_kept_groups());
  view.check_equal();
  REQUIRE(run(R"({"drop": "v"})") == ErrorCode::kOk);
  CHECK(sibling.reads_kept_groups());
}

TEST_CASE_METHOD(ViewCase, "open transactions on one group neither conflict nor mix", "[views]") {
  constexpr int kWriters = 32;
  const ViewTwins view(client, database, "v", stages(R"([{"$group": {"_id": null,
      "sum": {"$sum": "$_id"}, "least": {"$min": "$_id"}}}])"));
  insert_range(collection, 0, kWriters);
  std::vector<Session> sessions;
  for (int writer = 0; writer < kWriters; ++writer) {
    Session& session = sessions.emplace_back(client.start_session());
    session.start_transaction();
    collection.delete_one(Document{{"_id", writer}}, session.options());
    insert_range(collection, 1000 + writer, 1001 + writer);
    collection.insert_one(Document{{"_id", 100 + writer}}, session.options());
  }
  for (int writer = 0; writer < kWriters; ++writer) {
    CHECK(view.check_equal({}, sessions[writer].options()) == ErrorCode::kOk);
    writer % 4 == 0 ? sessions[writer].abort_transaction() : sessions[writer].commit_transaction();
  }
  check_kept(view);
  collection.delete_many({});
  poll_until("the emptied group to go",
             [&view] { return holds(view.explain(), R"("totalKeysExamined" : 0,)"); });
}

TEST_CASE_METHOD(ViewCase, "batches that change many groups show at once, and last", "[views]") {
  const ViewTwins view(client, database, "v", stages(R"([{"$group": {"sum": {"$sum": "$_id"},
      "_id": {"$cond": [{"$mod": ["$_id", 9]}, {"$mod": ["$_id", 50]}, [7]]}}}])"));
  // More of them than the journal has pages.
  for (int first = 0; first < 4000; first += 40) {
    insert_range(collection, first, first + 40);
    if (first % 400 == 0) view.check_equal(Document{{"_id", 7}});
  }
  collection.delete_many(parse_json(R"({"_id": {"$gte": 30}})"));
  shared_single().kill_all();
  shared_single().start_all();
  poll_until("the restart", [this] { return collection.count() == 30; });
  check_kept(view);
  poll_until("the pages to be folded",
             [&view] { return holds(view.explain(), R"("totalKeysExamined" : 27,)"); });
}

TEST_CASE_METHOD(ReshardingFixture, "a build outlasts writes and a failover", "[views]") {
  shard_at_zero(router, database);
  insert_range(collection, -100, 100);
  const ViewTwins view(router, database, "v", totals());
  router.run(database, Document{{"drop", "v"}});
  std::future<void> created;
  {
    const PhasePause pause(cluster.shard(1).primary(), "buildingView");
    created = std::async(std::launch::async,
                         [&] { cluster.client().run(database, view.create_command()); });
    pause.await_hit();
    collection.delete_many(parse_json(R"({"_id": {"$gt": 50}})"));
    insert_range(collection, 200, 220);
    CHECK(view.check_equal() == ErrorCode::kOk);
    CHECK_FALSE(view.reads_kept_groups());
    cluster.shard(1).primary().kill();
  }
  insert_range(collection, 300, 320);
  created.get();
  CHECK(view.reads_kept_groups());
  view.check_equal();
}

TEST_CASE_METHOD(ReshardingFixture, "a view leaves out what its shard has given away", "[views]") {
  shard_at_zero(router, database);
  insert_range(collection, -10, 1200);
  const ViewTwins view(router, database, "v", totals());
  move_upper_chunk(router, database, "shard0");
  admin("split", R"({"middle": {"_id": 1100}})");
  const PhasePause pause(cluster.shard(0).primary(), "cleaning");
  move_upper_chunk(router, database, "shard1");
  pause.await_hit();
  CHECK(count_on(0) > 110);
  check_kept(view);
  view.check_equal(Document{{"_id.a", 2}});
}

TEST_CASE_METHOD(ReshardingFixture, "a view's groups go wherever its source goes", "[views]") {
  insert_range(collection, -20, 20);
  const ViewTwins view(router, database, "v", totals());
  const auto check = [&view] {
    CHECK(view.reads_kept_groups());
    view.check_equal();
  };
  router.admin(Document{{"movePrimary", database}, {"to", "shard1"}});
  check();
  admin("moveCollection", R"({"toShard": "shard0"})");
  check();
  admin("shardCollection", R"({"key": {"_id": 1}})");
  admin("split", R"({"middle": {"_id": 0}})");
  move_upper_chunk(router, database, "shard1");
  check();
  router.admin(Document{{"renameCollection", ns}, {"to", ns + "2"}});
  router.admin(Document{{"renameCollection", ns + "2"}, {"to", ns}});
  check_kept(view);
  admin("unshardCollection", R"({"toShard": "shard1"})");
  check();
  const Array joined = stages(R"([{"$match": {"_id": 8}}, {"$set": {"key": {"a": 3, "b": 1}}},
      {"$lookup": {"from": "v", "localField": "key", "foreignField": "_id", "as": "group"}},
      {"$project": {"_id": 0, "sum": "$group.sum"}}])");
  CHECK(to_json(collection.aggregate(joined).at(0)) == to_json(Document{{"sum", Array{8}}}));
}

TEST_CASE_METHOD(ReshardingFixture, "a shard sends a large group in pieces", "[views]") {
  shard_at_zero(router, database);
  const ViewTwins view(router, database, "v",
                       stages(R"([{"$group": {"_id": null, "sum": {"$sum": 1},
      "texts": {"$bottomN": {"output": ["$_id", "$text"], "sortBy": {"_id": 1}, "n": 18}}}},
      {"$set": {"texts": {"$map": {"input": "$texts", "in": {"$first": "$$this"}}}}}])"));
  insert_range(collection, -2, 20, Document{{"text", std::string(1 << 20, 'x')}});
  check_kept(view);
}

TEST_CASE_METHOD(ReshardingFixture, "a view shows each transfer whole", "[views]") {
  constexpr int kWriters = 4;
  constexpr int kTransfers = 25;
  shard_at_zero(router, database);
  insert_range(collection, -kWriters, kWriters, Document{{"balance", 10}});
  const ViewTwins view(router, database, "v",
                       stages(R"([{"$group": {"_id": null, "sum": {"$sum": "$balance"}}}])"));
  std::atomic<int> writing = kWriters;
  const auto transfer = [&](int writer) {
    const std::shared_ptr<void> done(nullptr, [&writing](void*) { --writing; });
    Client client = cluster.client();
    Collection accounts = client.collection(database, kCollection);
    Session session = client.start_session();
    for (int left = kTransfers; left > 0; --left) {
      session.start_transaction();
      for (const auto& [id, amount] : {std::pair(writer, 1), std::pair(-1 - writer, -1)}) {
        accounts.update_one(Document{{"_id", id}},
                            Document{{"$inc", Document{{"balance", amount}}}}, session.options());
      }
      session.commit_transaction();
    }
  };
  std::vector<std::future<void>> writers;
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.push_back(std::async(std::launch::async, transfer, writer));
  }
  for (int reads = 0; writing > 0; ++reads) {
    const auto preference = reads % 2 == 0 ? ReadPreference::kPrimary : ReadPreference::kSecondary;
    const auto total = router.collection(database, "v", preference).find_one();
    // A secondary may not have the view yet.
    if (total) CHECK((*total)["sum"].to_long() == 2 * kWriters * 10);
  }
  for (std::future<void>& writer : writers) CHECK_NOTHROW(writer.get());
  check_kept(view);
}

}  // namespace
}  // namespace ostraca::test
