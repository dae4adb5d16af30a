#include "tests/cluster/resharding.h"

#include <catch2/generators/catch_generators.hpp>
#include <set>
#include <thread>
#include <tuple>

#include "tests/cluster/change_stream.h"
#include "tests/cluster/load.h"
#include "tests/cluster/phase_pause.h"

namespace ostraca::test {
namespace {

constexpr int kSeeds = 200;
constexpr const char* kByK = R"({"key": {"k": 1}})";

// Sharded at an _id of zero, with seeds whose k goes from 0 to 9.
struct Sharded : ReshardingFixture {
  Sharded() {
    shard_at_zero(router, database);
    std::vector<Document> seeds;
    for (int id = -kSeeds / 2; id < kSeeds / 2; ++id) {
      seeds.push_back({{"_id", id}, {"k", (id + kSeeds) % 10}, {"kind", "seed"}, {"balance", 0}});
    }
    collection.insert_many(seeds);
  }

  std::int64_t seeds() { return collection.count(Document{{"kind", "seed"}}); }
};

void update_all(Collection collection) {
  const Document result =
      collection.update_many(Document{{"kind", "seed"}}, parse_json(R"({"$inc": {"updates": 1}})"));
  expect_equal(result["modifiedCount"].to_long(), kSeeds, "documents changed by updateMany");
}

// In small batches, so that a cursor is open at the switch.
void audit(Collection collection) {
  std::set<std::int64_t> ids;
  std::int64_t balance = 0;
  collection.find_each(
      Document{{"kind", "seed"}}, Document{{"batchSize", 20}}, [&](DocumentView row) {
        expect_equal(ids.insert(row["_id"].to_long()).second ? 1 : 2, 1, "copies of a document");
        balance += row["balance"].to_long();
      });
  expect_equal(std::ssize(ids), kSeeds, "seeds in a scan");
  expect_equal(balance, 0, "the sum of the balances");
}

// As an application would, it starts over after a transient error.
void transfer(Client& client, const std::string& database, int round) {
  Collection collection = client.collection(database, kCollection);
  Session session = client.start_session();
  session.start_transaction();
  try {
    for (const int sign : {-1, 1}) {
      collection.update_one(Document{{"_id", sign * (1 + round % 50)}},
                            Document{{"$inc", Document{{"balance", sign}}}}, session.options());
    }
    session.commit_transaction();
  } catch (const Error& error) {
    if (!has_error_label(error, "TransientTransactionError")) throw;
  }
}

TEST_CASE_METHOD(Sharded, "a collection in use is resharded, unsharded and moved", "[resharding]") {
  const Pool other_router(cluster.router(1).uri());
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  Worker updater(other_router, Failures::kForbidden, [this](Client& client, int) {
    update_all(client.collection(database, kCollection));
  });
  Worker auditor(other_router, Failures::kForbidden,
                 [this](Client& client, int) { audit(client.collection(database, kCollection)); });
  Worker banker(other_router, Failures::kForbidden,
                [this](Client& client, int round) { transfer(client, database, round); });
  const std::pair<const char*, const char*> steps[] = {
      {"reshardCollection", R"({"key": {"_id": "hashed"}})"},
      {"reshardCollection", kByK},
      {"unshardCollection", R"({"toShard": "shard1"})"},
      {"moveCollection", R"({"toShard": "shard0"})"},
      {"moveCollection", R"({"toShard": "shard1"})"},
      {"shardCollection", R"({"key": {"_id": 1}})"},
      {"reshardCollection", R"({"key": {"_id": 1}, "forceRedistribution": true})"}};
  for (const auto& [name, fields] : steps) {
    CAPTURE(name, fields);
    admin(name, fields);
    for (const Worker* worker : {&updater, &auditor, &banker}) worker->await_progress(1);
  }
  for (Worker* worker : {&updater, &auditor, &banker}) worker->finish();
  load.finish_and_check();
  CHECK(collection.count(Document{{"updates", updater.succeeded()}}) == kSeeds);
  audit(collection);
  CHECK(count_on(0) + count_on(1) == collection.count());
  check_tidy();
}

// One load lasts through all the kills. Each shard is both a donor and a recipient of a reshard.
TEST_CASE_METHOD(Sharded, "resharding survives the death of a primary at each phase",
                 "[resharding]") {
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  bool hashed = false;
  for (const char* phase : {"cloning", "caughtUp", "frozen", "copied", "committed", "switching"}) {
    for (ReplicaSet* victim : {&cluster.shard(0), &cluster.shard(1), &cluster.config()}) {
      CAPTURE(phase, victim->name());
      hashed = !hashed;
      const Document key{{"_id", hashed ? Value("hashed") : Value(1)}};
      std::future<ErrorCode> outcome;
      Pause pause(cluster, phase);
      outcome = start(Document{{"reshardCollection", ns}, {"key", key}});
      pause.await_arrival();
      victim->primary().kill();
      pause.end();
      REQUIRE(outcome.get() == ErrorCode::kOk);
      REQUIRE(equal(catalog_entry()["key"], key));
      heal(cluster);
    }
  }
  load.finish_and_check();
  CHECK(seeds() == kSeeds);
  CHECK(count_on(0) + count_on(1) == collection.count());
  check_tidy();
}

TEST_CASE_METHOD(Sharded, "what changes during the copying is there after it", "[resharding]") {
  admin("reshardCollection", R"({"key": {"k": 1}, "shardDistribution": [
      {"shard": "shard0", "min": {"k": {"$minKey": 1}}, "max": {"k": 5}},
      {"shard": "shard1", "min": {"k": 5}, "max": {"k": {"$maxKey": 1}}}]})");
  CHECK(count_on(0) == kSeeds / 2);
  ChangeStream events(router, {.database = database, .options = R"({"showExpandedEvents": true})"});
  const Document old_entry = catalog_entry();
  Session session = router.start_session();
  const Document increment = with_fields(
      Document{{"update", kCollection}, {"txnNumber", std::int64_t{1}}},
      parse_json(R"({"updates": [{"q": {"_id": 3, "k": 3}, "u": {"$inc": {"balance": 1}}}]})"));
  const auto send_increment = [&] {
    return router.run(database, increment, ReadPreference::kPrimary, session.options())["nModified"]
        .to_long();
  };
  const Document opened = router.run(database, Document{{"find", kCollection}, {"batchSize", 0}},
                                     ReadPreference::kPrimary, session.options());

  std::future<ErrorCode> outcome;
  Pause pause(cluster, "caughtUp");
  outcome = start(command("reshardCollection",
                          R"({"key": {"_id": 1}, "shardDistribution": [{"shard": "shard1"}]})"));
  pause.await_arrival();
  // Two documents change donors, in opposite directions.
  collection.update_one(Document{{"_id", 1}, {"k", 1}}, parse_json(R"({"$set": {"k": 9}})"));
  collection.update_one(Document{{"_id", 9}, {"k", 9}}, parse_json(R"({"$set": {"k": 1}})"));
  collection.delete_one(Document{{"_id", 2}});
  CHECK(send_increment() == 1);
  const auto progress =
      router.drain("admin", parse_json(R"({"aggregate": 1, "cursor": {}, "pipeline": [
      {"$currentOp": {}}, {"$match": {"originatingCommand.reshardCollection": {"$exists": true}}}]})"));
  REQUIRE(progress.size() == 1);
  CHECK(progress.front()["documentsCopied"].to_long() == kSeeds);
  CHECK(progress.front()["recipientState"].identical("applying"));
  CHECK(router.drain(database, Document{{"listCollections", 1}}).size() == 1);
  admin("commitReshardCollection");
  pause.end();
  REQUIRE(outcome.get() == ErrorCode::kOk);

  CHECK(send_increment() == 1);
  CHECK(collection.count(Document{{"balance", 1}}) == 1);
  CHECK(collection.count(parse_json(R"({"$or": [{"_id": 1, "k": 9}, {"_id": 9, "k": 1}]})")) == 2);
  CHECK(count_on(0) == 0);
  CHECK(count_on(1) == kSeeds - 1);
  const Document more{{"getMore", opened["cursor"].as_document()["id"]},
                      {"collection", kCollection}};
  CHECK(batch_of(router.run(database, more, ReadPreference::kPrimary, session.options())).count() ==
        kSeeds);

  collection.insert_one(Document{{"_id", 1000}});
  events.take(6);
  const Document event = events.next();
  CHECK(event["operationType"].identical("reshardCollection"));
  CHECK(event["collectionUUID"].identical(old_entry["uuid"]));
  CHECK(event["operationDescription"].as_document()["reshardUUID"].identical(
      catalog_entry()["uuid"]));
  CHECK(events.take_types(1) == "insert");
  check_tidy();
}

TEST_CASE_METHOD(ReshardingFixture,
                 "a recipient that steps down with a batch in hand loses none of it",
                 "[resharding]") {
  insert_range(collection, 0, 5);
  std::future<ErrorCode> outcome;
  Pause pause(cluster, "caughtUp");
  outcome = start(command("moveCollection", R"({"toShard": "shard1"})"));
  pause.await_arrival();
  insert_range(collection, 5, 10);
  Server& recipient = cluster.shard(1).primary();
  PhasePause copying(recipient, "copying");
  pause.end();
  copying.await_hit();
  recipient.client().admin(Document{{"replSetStepDown", 2}, {"secondaryCatchUpPeriodSecs", 1}});
  copying.end();
  REQUIRE(outcome.get() == ErrorCode::kOk);
  CHECK(collection.count() == 10);
}

TEST_CASE_METHOD(Sharded, "a drop that waits for resharding still drops", "[resharding]") {
  std::future<ErrorCode> outcome;
  std::future<ErrorCode> dropped;
  Pause pause(cluster, "caughtUp");
  outcome = start(command("reshardCollection", kByK));
  pause.await_arrival();
  dropped = std::async(std::launch::async, [this, uri = cluster.uri()] {
    return reply_code(Client(uri).try_run(database, Document{{"drop", kCollection}}));
  });
  CHECK(dropped.wait_for(std::chrono::milliseconds(300)) == std::future_status::timeout);
  pause.end();
  CHECK(outcome.get() == ErrorCode::kOk);
  CHECK(dropped.get() == ErrorCode::kOk);
  CHECK(collection.count() == 0);
  check_tidy();
}

TEST_CASE_METHOD(ReshardingFixture, "a database's new shard does not show it empty in the past",
                 "[resharding]") {
  insert_range(collection, 0, 5);
  std::future<ErrorCode> outcome;
  Pause pause(cluster, "committed");
  outcome = start(command("movePrimary", R"({"to": "shard1"})"));
  pause.await_arrival();
  const Document entry =
      *router.collection("config", "databases").find_one(Document{{"_id", database}});
  pause.end();
  REQUIRE(outcome.get() == ErrorCode::kOk);
  const Document at_commit{{"level", "snapshot"},
                           {"atClusterTime", entry["version"].as_document()["timestamp"]}};
  const Document reply =
      router.run(database, Document{{"find", kCollection}, {"readConcern", at_commit}});
  CHECK(batch_of(reply).count() == 5);
}

TEST_CASE_METHOD(Sharded, "a renamed collection takes on nothing of the one that it replaces",
                 "[resharding]") {
  const std::string target = database + ".target";
  router.run(database, parse_json(R"({"create": "target", "collation": {"locale": "en"}})"));
  router.admin(Document{{"moveCollection", target}, {"toShard", "shard1"}});
  collection.insert_many(
      std::vector{Document{{"_id", -500}, {"s", "a"}}, Document{{"_id", 500}, {"s", "B"}}});
  router.admin(Document{{"renameCollection", ns}, {"to", target}, {"dropTarget", true}});
  const Document entry =
      *router.collection("config", "collections").find_one(Document{{"_id", target}});
  CHECK(entry["defaultCollation"].is_nullish());
  const Array greatest{parse_json(R"({"$group": {"_id": 0, "s": {"$max": "$s"}}})")};
  CHECK(router.collection(database, "target").aggregate(greatest).front()["s"].identical("a"));
}

TEST_CASE_METHOD(Sharded, "resharding can be aborted until it commits", "[resharding]") {
  const std::string phase = GENERATE("cloning", "frozen", "committed");
  CAPTURE(phase);
  const bool too_late = phase == "committed";
  CHECK(try_admin("abortReshardCollection") == ErrorCode::kNoSuchReshardCollection);
  std::future<ErrorCode> outcome;
  Pause pause(cluster, phase);
  outcome = start(command("reshardCollection", kByK));
  pause.await_arrival();
  CHECK(try_admin("abortMoveCollection") == ErrorCode::kNoSuchReshardCollection);
  CHECK(try_admin("updateZoneKeyRange", R"({"min": {"k": 1}, "max": {"k": 2}, "zone": null})") ==
        ErrorCode::kConflictingOperationInProgress);
  CHECK(try_admin("abortReshardCollection") ==
        (too_late ? ErrorCode::kReshardCollectionCommitted : ErrorCode::kOk));
  pause.end();
  CHECK(outcome.get() == (too_late ? ErrorCode::kOk : ErrorCode::kReshardCollectionAborted));
  CHECK(catalog_entry()["key"].as_document().has("k") == too_late);
  CHECK(seeds() == kSeeds);
  check_tidy();
}

TEST_CASE_METHOD(Sharded, "resharding that cannot be done changes nothing", "[resharding]") {
  admin("reshardCollection", kByK);
  const Document before = catalog_entry();
  const std::pair<const char*, int> refusals[] = {
      {R"({"key": {"kind": 1}, "unique": true})", 11000},
      {R"({"key": {"kind": 1}, "numInitialChunks": 5})", 4952606},
      {R"({"key": {"kind": 1}, "numInitialChunks": 0})", 72},
      {R"({"key": {"kind": -1}})", 2},
      {R"({"key": {"kind": 1}, "collation": {"locale": "en"}})", 2},
      {R"({"key": {"kind": 1}, "zones": [{"zone": "z", "min": {"kind": 1}, "max": {"kind": 2}}]})",
       177},
      {R"({"key": {"kind": 1}, "shardDistribution": [{"shard": "none"}]})", 70},
      {R"({"key": {"kind": 1}, "shardDistribution": [{"shard": "shard0", "min": {"kind": 1}}]})",
       72},
      {R"({"key": {"kind": 1}, "shardDistribution": [{"shard": "shard0", "min": {"kind": 1}, "max": {"kind": 2}}]})",
       72}};
  for (const auto& [fields, code] : refusals) {
    CAPTURE(fields);
    CHECK(try_admin("reshardCollection", fields) == ErrorCode{code});
  }
  collection.insert_many(std::vector{Document{{"_id", 500}, {"k", 0}, {"list", Array{1}}},
                                     Document{{"_id", 500}, {"k", 9}}});
  CHECK(try_admin("unshardCollection") == ErrorCode::kDuplicateKey);
  CHECK(try_admin("reshardCollection", R"({"key": {"list": "hashed"}})") ==
        ErrorCode::kShardKeyNotFound);
  create_index(R"({"key": {"k": 1, "_id": 1}, "name": "pair", "unique": true})");
  CHECK(try_admin("reshardCollection", R"({"key": {"kind": 1}})") == ErrorCode::kInvalidOptions);
  CHECK(try_admin("moveCollection", R"({"toShard": "shard1"})") == ErrorCode::kNamespaceNotFound);
  CHECK(catalog_entry()["uuid"].identical(before["uuid"]));
  CHECK(collection.count() == kSeeds + 2);
  check_tidy();
}

TEST_CASE_METHOD(ReshardingFixture, "a moved collection is still an unsharded one",
                 "[resharding]") {
  router.run(
      database,
      with_fields(
          Document{{"create", kCollection}},
          parse_json(
              R"({"validator": {"n": {"$ne": 13}}, "collation": {"locale": "en", "strength": 2}})")));
  collection.insert_one(Document{{"_id", "a"}, {"n", 1}});
  Client stale = cluster.router(1).client();
  CHECK(stale.collection(database, kCollection).count() == 1);
  std::future<ErrorCode> outcome;
  Pause pause(cluster, "caughtUp");
  outcome = start(command("moveCollection", R"({"toShard": "shard1"})"));
  pause.await_arrival();
  create_index(R"({"key": {"n": 1}, "name": "n_1", "unique": true})");
  pause.end();
  REQUIRE(outcome.get() == ErrorCode::kOk);

  CHECK(catalog_entry()["unsplittable"].truthy());
  CHECK(count_on(1) == 1);
  CHECK(stale.collection(database, kCollection).count(Document{{"_id", "A"}}) == 1);
  CHECK(thrown_code([&] { collection.insert_one(Document{{"n", 1}}); }) ==
        ErrorCode::kDuplicateKey);
  CHECK(thrown_code([&] { collection.insert_one(Document{{"n", 13}}); }) ==
        ErrorCode::kDocumentValidationFailure);
  create_index(R"({"key": {"m": 1}, "name": "m_1", "unique": true})");
  collection.update_one(Document{{"n", 2}}, parse_json(R"({"$set": {"m": 2}})"),
                        Document{{"upsert", true}});
  CHECK(try_admin("split", R"({"middle": {"_id": 1}})") == ErrorCode::kNamespaceNotSharded);
  CHECK(try_admin("reshardCollection", kByK) == ErrorCode::kNamespaceNotSharded);
  check_tidy();

  router.admin(Document{{"renameCollection", ns}, {"to", database + ".renamed"}});
  CHECK(stale.collection(database, "renamed").count() == 2);
  check_tidy();
  router.run(database, Document{{"drop", "renamed"}});
  CHECK(count_on(1, "renamed") == 0);
  check_tidy();
}

TEST_CASE_METHOD(ReshardingFixture, "a moved collection is sharded only as any other could be",
                 "[resharding]") {
  collection.insert_one(Document{{"_id", 1}});
  admin("moveCollection", R"({"toShard": "shard1"})");
  CHECK(try_admin("shardCollection", R"({"key": {"_id": 1}, "presplitHashedZones": true})") ==
        ErrorCode::kInvalidOptions);

  router.admin(Document{{"addShardToZone", "shard1"}, {"zone", database}});
  constexpr std::string_view kRange = R"({{"min": {{"k": 0}}, "max": {{"k": 9}}, "zone": {}}})";
  admin("updateZoneKeyRange", fmt::format(kRange, '"' + database + '"'));
  CHECK(try_admin("shardCollection", R"({"key": {"_id": 1}})") == ErrorCode::kInvalidOptions);
  admin("updateZoneKeyRange", fmt::format(kRange, "null"));
  router.admin(Document{{"removeShardFromZone", "shard1"}, {"zone", database}});

  admin("shardCollection", R"({"key": {"_id": 1}})");
  check_tidy();
}

TEST_CASE_METHOD(ReshardingFixture, "a database moves with its collections and views",
                 "[resharding]") {
  const auto run = [this](const char* json) { return router.run(database, parse_json(json)); };
  create_index(R"({"key": {"kind": 1}, "name": "kind_1"})");
  run(R"({"create": "log", "capped": true, "size": 100000, "max": 3})");
  run(R"({"create": "counters", "viewOn": "c", "pipeline": [{"$match": {"kind": "counter"}}]})");
  run(R"({"create": "doomed"})");
  router.admin(Document{{"shardCollection", database + ".sharded"}, {"key", Document{{"_id", 1}}}});
  Collection log = router.collection(database, "log");
  Collection sharded = router.collection(database, "sharded");
  insert_range(log, 0, 3);
  insert_range(sharded, 0, 5);
  WriteLoad load(cluster.router(1).uri(), database, Failures::kForbidden);
  ChangeStream events(
      router,
      {.database = database,
       .collection = "",
       .options = R"({"showExpandedEvents": true})",
       .stages = R"([{"$match": {"ns.coll": {"$ne": "c"}, "operationType": {"$ne": "delete"}}}])"});

  std::future<ErrorCode> outcome;
  Pause pause(cluster, "caughtUp");
  outcome = start(command("movePrimary", R"({"to": "shard1"})"));
  pause.await_arrival();
  insert_range(log, 3, 4);
  log.update_one(Document{{"_id", 1}}, parse_json(R"({"$set": {"seen": true}})"));
  run(R"({"drop": "doomed"})");
  run(R"({"insert": "late", "documents": [{}]})");
  pause.end();
  REQUIRE(outcome.get() == ErrorCode::kOk);

  CHECK(count_on(0) == 0);
  CHECK(count_on(0, "sharded") == 5);
  CHECK(count_on(1, "late") == 1);
  CHECK(to_json(log.find().front()) == to_json(Document{{"_id", 1}, {"seen", true}}));
  CHECK(router.collection(database, "counters").count() == 2);
  CHECK(collection.count(Document{{"kind", "counter"}}, Document{{"hint", "kind_1"}}) == 2);
  run(R"({"drop": "sharded"})");
  CHECK(events.take_types(6) == "insert update drop create insert drop");
  check_tidy();

  const std::tuple<ReplicaSet*, const char*, const char*> kills[] = {
      {&cluster.shard(1), "frozen", "shard0"},
      {&cluster.shard(1), "committed", "shard1"},
      {&cluster.config(), "switching", "shard0"}};
  for (const auto& [victim, phase, to] : kills) {
    Pause held(cluster, phase);
    outcome = start(Document{{"movePrimary", database}, {"to", to}});
    held.await_arrival();
    victim->primary().kill();
    held.end();
    REQUIRE(outcome.get() == ErrorCode::kOk);
    heal(cluster);
  }
  load.finish_and_check();
  CHECK(count_on(1) == 0);
  check_tidy();
}

TEST_CASE_METHOD(Sharded, "zones place the new chunks, and follow the key", "[resharding]") {
  Collection shards = router.collection("config", "shards");
  Collection tags = router.collection("config", "tags");
  const Document zone{{"tags", database}};
  shards.update_one(Document{{"_id", "shard1"}}, Document{{"$push", zone}});
  const Document low{
      {"zone", database}, {"min", Document{{"k", Value::min_key()}}}, {"max", Document{{"k", 3}}}};
  router.admin(with_fields(command("reshardCollection", kByK), Document{{"zones", Array{low}}}));
  CHECK(count_on(1) == kSeeds * 3 / 10);

  create_index(R"({"key": {"k": 1, "kind": 1}, "name": "pair"})");
  admin("refineCollectionShardKey", R"({"key": {"k": 1, "kind": 1}})");
  CHECK(has_field(tags.find_one(Document{{"ns", ns}}).value(), "max",
                  R"({"k": 3, "kind": {"$minKey": 1}})"));
  check_tidy();

  CHECK(try_admin("reshardCollection", R"({"key": {"_id": 1}})") == ErrorCode::kBadValue);
  admin("reshardCollection", R"({"key": {"_id": 1}, "zones": [], "numInitialChunks": 4})");
  CHECK(tags.count(Document{{"ns", ns}}) == 0);
  CHECK(count_on(1) == kSeeds / 2);
  shards.update_one(Document{{"_id", "shard1"}}, Document{{"$pull", zone}});
}

TEST_CASE_METHOD(Sharded, "a refined key moves nothing, and tells change streams", "[resharding]") {
  const char* refined = R"({"key": {"_id": 1, "k": 1}})";
  CHECK(try_admin("refineCollectionShardKey", refined) == ErrorCode::kInvalidOptions);
  create_index(R"({"key": {"_id": 1, "k": 1}, "name": "pair"})");
  CHECK(try_admin("refineCollectionShardKey", R"({"key": {"k": 1, "_id": 1}})") ==
        ErrorCode::kInvalidOptions);
  Client stale = cluster.router(1).client();
  CHECK(stale.collection(database, kCollection).count() == kSeeds);
  ChangeStream events(router, {.database = database, .options = R"({"showExpandedEvents": true})"});
  admin("refineCollectionShardKey", refined);
  CHECK(has_field(events.next(), "operationDescription",
                  R"({"shardKey": {"_id": 1, "k": 1}, "oldShardKey": {"_id": 1}})"));
  stale.collection(database, kCollection).insert_one(Document{{"_id", 1000}, {"k", 1}});
  CHECK(has_field(events.next(), "documentKey", R"({"_id": 1000, "k": 1})"));
  admin("moveRange", R"({"min": {"_id": 5, "k": 5}, "toShard": "shard0", "waitForDelete": true})");
  CHECK(count_on(1) == 5);
  check_tidy();
}

TEST_CASE_METHOD(ReshardingFixture, "a document that expires while its database moves goes once",
                 "[resharding]") {
  create_index(R"({"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 0})");
  const auto enable_expiry = [this](bool enabled) {
    const Document command{{"setParameter", 1}, {"ttlMonitorEnabled", enabled}};
    cluster.shard(0).primary().client().admin(command);
  };
  enable_expiry(false);
  collection.insert_one(Document{{"at", Date{0}}});
  ChangeStream stream(router, {database});
  std::future<ErrorCode> outcome;
  Pause pause(cluster, "committed");
  outcome = start(command("movePrimary", R"({"to": "shard1"})"));
  pause.await_arrival();
  enable_expiry(true);
  std::this_thread::sleep_for(std::chrono::milliseconds(2500));
  CHECK(count_on(0) == 1);
  pause.end();
  REQUIRE(outcome.get() == ErrorCode::kOk);
  CHECK(stream.take_types(1) == "delete");
  collection.insert_one(Document());
  CHECK(stream.take_types(1) == "insert");
}

}  // namespace
}  // namespace ostraca::test
