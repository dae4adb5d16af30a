#include <catch2/generators/catch_generators.hpp>
#include <future>
#include <thread>

#include "proto/fields.h"
#include "tests/cluster/fixtures.h"
#include "tests/cluster/load.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kOk = ErrorCode::kOk;
constexpr const char* kAddToBoth = R"({"update": "c", "updates": [
    {"q": {"_id": -1}, "u": {"$inc": {"n": 1}}}, {"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}]})";

// A transaction whose every command is spelled out.
class RawTransaction {
 public:
  RawTransaction(const Server& router, std::string database)
      : connection_(router), database_(std::move(database)) {}

  Document run(const char* statement) { return run(parse_json(statement)); }
  Document run(DocumentView statement) {
    const Document first{{"startTransaction", std::exchange(started_, true) ? Value() : true}};
    Document reply = connection_.run(database_, in_transaction(with_fields(statement, first)));
    if (reply.has("recoveryToken")) token_ = Document(reply["recoveryToken"].as_document());
    return reply;
  }
  ErrorCode end(const char* command, const Server& router) const {
    const Document ending{{command, 1}, {"recoveryToken", token_}};
    return reply_code(RawConnection(router).run("admin", in_transaction(ending)));
  }
  Document session() const { return {{"id", session_}}; }

 private:
  Document in_transaction(DocumentView command) const {
    return with_fields(
        command,
        Document{{"lsid", session()}, {"txnNumber", std::int64_t{1}}, {"autocommit", false}});
  }

  RawConnection connection_;
  std::string database_;
  Uuid session_ = Uuid::generate();
  bool started_ = false;
  Document token_;
};

// The documents {_id: -2 to 2, n: 0}, on two shards.
struct TwoShards {
  TwoShards() {
    shard_at_zero(client, database);
    insert_range(collection, -2, 3, Document{{"n", 0}});
  }

  std::int64_t total() {
    std::int64_t sum = 0;
    for (const Document& row : collection.find()) sum += row["n"].to_long();
    return sum;
  }
  bool locks_are_free() {
    RawTransaction other(first, database);
    const bool free = reply_code(other.run(kAddToBoth)) == kOk;
    other.end("abortTransaction", first);
    return free;
  }
  // Sharded on k, with the negative keys on shard0.
  Collection shard_by_k() {
    const std::string ns = database + ".keyed";
    const Document zero{{"k", 0}};
    client.admin(Document{{"shardCollection", ns}, {"key", Document{{"k", 1}}}});
    client.admin(Document{{"split", ns}, {"middle", zero}});
    client.admin(Document{{"moveChunk", ns}, {"find", zero}, {"to", "shard1"}});
    return client.collection(database, "keyed");
  }

  Cluster& cluster = shared_cluster();
  Server& first = cluster.router(0);
  Server& second = cluster.router(1);
  std::string database = new_database();
  Client client = cluster.client();
  Collection collection = client.collection(database, kCollection);
};

Document retryable(const char* command) {
  const Document session{{"id", Uuid::generate()}};
  return with_fields(parse_json(command),
                     Document{{"lsid", session}, {"txnNumber", std::int64_t{1}}});
}

std::int64_t open_cursors(const Server& server) {
  const Document status = server.client().admin(Document{{"serverStatus", 1}});
  return status["metrics"]
      .as_document()["cursor"]
      .as_document()["open"]
      .as_document()["total"]
      .to_long();
}

}  // namespace

TEST_CASE_METHOD(TwoShards, "another router learns a transaction's outcome from its token") {
  RawTransaction transaction(first, database);
  REQUIRE(reply_code(transaction.run(kAddToBoth)) == kOk);
  SECTION("committed") {
    CHECK(transaction.end("commitTransaction", first) == kOk);
    CHECK(transaction.end("commitTransaction", second) == kOk);
    CHECK(transaction.end("commitTransaction", first) == kOk);
    CHECK(transaction.end("abortTransaction", first) == ErrorCode::kTransactionCommitted);
    CHECK(total() == 2);
  }
  SECTION("still open, so it is aborted") {
    CHECK(transaction.end("commitTransaction", second) == ErrorCode::kNoSuchTransaction);
    CHECK(locks_are_free());
    CHECK(transaction.end("commitTransaction", first) == ErrorCode::kNoSuchTransaction);
    CHECK(total() == 0);
  }
}

TEST_CASE_METHOD(TwoShards, "a later retryable write ends the transaction on every shard") {
  RawTransaction transaction(first, database);
  REQUIRE(reply_code(transaction.run(kAddToBoth)) == kOk);
  const Document on_one_shard = parse_json(R"({"insert": "c", "documents": [{"_id": 9, "n": 0}]})");
  const Document later{{"lsid", transaction.session()}, {"txnNumber", std::int64_t{2}}};
  CHECK(reply_code(RawConnection(first).run(database, with_fields(on_one_shard, later))) == kOk);
  CHECK(locks_are_free());
  CHECK(transaction.end("commitTransaction", first) == ErrorCode::kTransactionTooOld);
  CHECK(total() == 0);
}

TEST_CASE_METHOD(TwoShards, "a transaction that ends without a commit leaves no lock") {
  RawTransaction transaction(first, database);
  REQUIRE(reply_code(transaction.run(kAddToBoth)) == kOk);
  REQUIRE_FALSE(locks_are_free());
  SECTION("a statement fails") {
    CHECK(reply_code(transaction.run(R"({"insert": "c", "documents": [{"_id": 2}]})")) ==
          ErrorCode::kDuplicateKey);
  }
  SECTION("its session is ended") {
    first.client().admin(Document{{"endSessions", Array{transaction.session()}}});
  }
  SECTION("its session is killed through another router") {
    second.client().admin(Document{{"killSessions", Array{transaction.session()}}});
  }
  SECTION("all sessions are killed") {
    second.client().admin(Document{{"killAllSessions", Array{}}});
  }
  CHECK(locks_are_free());
  CHECK(transaction.end("commitTransaction", first) == ErrorCode::kNoSuchTransaction);
  CHECK(total() == 0);
}

TEST_CASE_METHOD(TwoShards, "a chunk moves under a transaction") {
  RawTransaction transaction(first, database);
  Client other = second.client();
  SECTION("before it begins, unknown to its router") {
    move_upper_chunk(other, database, "shard0");
    CHECK(reply_code(transaction.run(kAddToBoth)) == kOk);
    CHECK(transaction.end("commitTransaction", first) == kOk);
    CHECK(total() == 2);
  }
  SECTION("after its first statement") {
    REQUIRE(reply_code(transaction.run(R"({"find": "c", "filter": {"_id": -1}})")) == kOk);
    move_upper_chunk(other, database, "shard0");
    CHECK(transaction.run(kAddToBoth)["errorLabels"].identical(Array{"TransientTransactionError"}));
  }
}

TEST_CASE_METHOD(TwoShards, "a database takes every commit along to its new primary shard") {
  constexpr int kWriters = 4;
  Collection plain = client.collection(database, "plain");
  insert_range(plain, 0, kWriters, Document{{"n", 0}});
  const Pool pool(cluster.uri());
  std::deque<Worker> writers;
  for (int id = 0; id < kWriters; ++id) {
    writers.emplace_back(pool, Failures::kAllowed, [this, id](Client& own, int /*round*/) {
      Session session = own.start_session();
      session.start_transaction();
      own.collection(database, "plain")
          .update_one(Document{{"_id", id}}, parse_json(R"({"$inc": {"n": 1}})"),
                      session.options());
      // So that the move finds it open, and goes on the moment that it commits.
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      session.commit_transaction();
    });
  }
  for (int move = 1; move <= 10; ++move) {
    const Clock::time_point start = Clock::now();
    client.admin(Document{{"movePrimary", database}, {"to", fmt::format("shard{}", move % 2)}});
    CHECK(Clock::now() - start < Seconds(20 * kSlowdown));
    for (const Worker& writer : writers) writer.await_progress(1);
  }
  for (int id = 0; id < kWriters; ++id) {
    writers[id].finish();
    CHECK(plain.count(Document{{"_id", id}, {"n", writers[id].succeeded()}}) == 1);
  }
}

TEST_CASE_METHOD(TwoShards, "a transaction's cursors, lookups and definitions see its writes") {
  RawTransaction transaction(first, database);
  for (const char* statement :
       {kAddToBoth, R"({"create": "new"})",
        R"({"createIndexes": "new", "indexes": [{"key": {"to": 1}, "name": "to_1"}]})",
        R"({"insert": "new", "documents": [{"to": -1}, {"to": 1}]})"}) {
    REQUIRE(reply_code(transaction.run(statement)) == kOk);
  }
  const Document opened = transaction.run(R"({"aggregate": "new", "cursor": {"batchSize": 0},
      "pipeline": [{"$lookup": {"from": "c", "localField": "to", "foreignField": "_id", "as": "c"}},
                   {"$match": {"c.n": 1}}]})");
  const Value cursor = Fields(opened, "reply").document("cursor")["id"];
  CHECK(batch_of(transaction.run(Document{{"getMore", cursor}, {"collection", "new"}})).count() ==
        2);
  CHECK(transaction.end("commitTransaction", first) == kOk);
  CHECK(client.drain(database, Document{{"listIndexes", "new"}}).size() == 2);
}

TEST_CASE_METHOD(TwoShards, "a frozen shard does not stall transactions that do not need it") {
  for (Server* member : cluster.shard(1).servers()) member->freeze();
  const Clock::time_point began = Clock::now();
  for (int i = 0; i < 20; ++i) {
    RawTransaction transaction(first, database);
    CHECK(reply_code(transaction.run(
              R"({"findAndModify": "c", "query": {"_id": -1}, "update": {"$inc": {"n": 1}}})")) ==
          kOk);
    CHECK(transaction.end("commitTransaction", first) == kOk);
  }
  CHECK(Seconds(Clock::now() - began).count() < 2 * kSlowdown);
  heal(cluster);
  CHECK(total() == 20);
}

TEST_CASE_METHOD(TwoShards, "a snapshot session reads its time after a chunk has moved") {
  const Document now =
      client.run(database, parse_json(R"({"find": "c", "readConcern": {"level": "snapshot"}})"));
  const Value time = Fields(now, "reply").document("cursor")["atClusterTime"];
  move_upper_chunk(client, database, "shard0");
  collection.delete_many({});
  const Document then{{"readConcern", Document{{"level", "snapshot"}, {"atClusterTime", time}}}};
  const Document find{{"find", kCollection}};
  CHECK(batch_of(RawConnection(second).run(database, with_fields(find, then))).count() == 5);
}

TEST_CASE_METHOD(TwoShards, "a transaction does not take a dropped database for an empty one") {
  client.collection(database, "plain").insert_one(Document{{"_id", 1}});
  RawTransaction transaction(second, database);
  REQUIRE(batch_of(transaction.run(R"({"find": "plain"})")).count() == 1);
  client.run(database, Document{{"dropDatabase", 1}});
  if (GENERATE(false, true)) {
    client.admin(Document{{"enableSharding", database}, {"primaryShard", "shard1"}});
  }
  const char* statement = GENERATE(R"({"find": "plain"})",
                                   R"({"delete": "plain", "deletes": [{"q": {}, "limit": 0}]})");
  CHECK(reply_code(transaction.run(statement)) == ErrorCode::kSnapshotUnavailable);
}

TEST_CASE_METHOD(TwoShards, "a change that routers wait for does not wait long for a transaction") {
  client.run(database, parse_json(R"({"createIndexes": "c",
                                      "indexes": [{"key": {"_id": 1, "n": 1}, "name": "n"}]})"));
  RawTransaction transaction(second, database);
  REQUIRE(reply_code(transaction.run(R"({"insert": "c", "documents": [{"_id": 9}]})")) == kOk);
  const char* change =
      GENERATE(R"({"dropIndexes": "c", "index": "n"})", R"({"drop": "c"})",
               R"({"collMod": "c", "index": {"name": "n", "prepareUnique": true}})",
               R"({"dropDatabase": 1})");
  client.run(database, with_fields(parse_json(change), Document{{"maxTimeMS", 10'000}}));
  CHECK(transaction.end("commitTransaction", second) == ErrorCode::kNoSuchTransaction);
}

TEST_CASE_METHOD(TwoShards, "a shard key changes once, however often the write is sent") {
  Collection keyed = shard_by_k();
  keyed.insert_one(parse_json(R"({"_id": 1, "k": -1})"));
  const char* write = nullptr;
  SECTION("by its key") {
    write = R"({"update": "keyed", "updates": [
        {"q": {"k": -1}, "u": {"$set": {"k": 1}, "$inc": {"n": 1}}, "upsert": true}]})";
  }
  SECTION("without its key") {
    write = R"({"findAndModify": "keyed", "query": {"_id": 1},
        "update": {"$set": {"k": 1}, "$inc": {"n": 1}}})";
  }
  SECTION("in the middle of a batch") {
    write = R"({"update": "keyed", "updates": [{"q": {"k": -1}, "u": {"$inc": {"n": 2}}},
        {"q": {"k": -1}, "u": {"k": 1, "n": 0}}, {"q": {"k": -1}, "u": {"$inc": {"n": 5}}},
        {"q": {"k": 1}, "u": {"$inc": {"n": 1}}}]})";
  }
  const Document command = retryable(write);
  for (const Server* router : {&first, &second, &first}) {
    CHECK(reply_code(RawConnection(*router).run(database, command)) == kOk);
  }
  CHECK(keyed.count() == 1);
  CHECK(keyed.count(parse_json(R"({"_id": 1, "k": 1, "n": 1})")) == 1);
}

TEST_CASE_METHOD(TwoShards, "a document stays where it is if its new shard refuses it") {
  Collection keyed = shard_by_k();
  keyed.insert_one(parse_json(R"({"_id": 1, "k": -1})"));
  keyed.insert_one(parse_json(R"({"_id": 1, "k": 1})"));
  CHECK(thrown_code([&] {
          keyed.update_one(Document{{"k", -1}}, parse_json(R"({"$set": {"k": 2}})"));
        }) == ErrorCode::kDuplicateKey);
  CHECK(keyed.count(Document{{"k", -1}}) == 1);
  keyed.update_one(Document{{"k", -5}}, parse_json(R"({"$set": {"k": 5}})"),
                   Document{{"upsert", true}});
  CHECK(keyed.count(Document{{"k", 5}}) == 1);
}

TEST_CASE_METHOD(TwoShards, "a write to many meets a document once while its shard key changes") {
  Collection keyed = shard_by_k();
  keyed.insert_one(parse_json(R"({"_id": 1, "k": -1, "n": 0})"));
  const Server& slow = cluster.shard(1).primary();
  // Longer than a hold lasts unless it is renewed.
  set_fail_point(slow, "failCommand", R"({"mode": {"times": 1}, "data": {"failCommands": ["update"],
      "failInternalCommands": true, "blockConnection": true, "blockTimeMS": 6000}})");
  auto write = std::async(std::launch::async, [&] {
    return RawConnection(first).run(database, parse_json(R"({"update": "keyed",
        "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true}]})"));
  });
  REQUIRE(write.wait_for(std::chrono::milliseconds(500)) == std::future_status::timeout);
  const Document change = parse_json(R"({"$set": {"k": 1}})");
  SECTION("the change waits for the write") {
    keyed.update_one(Document{{"k", -1}}, change);
    CHECK(reply_code(write.get()) == kOk);
    CHECK(keyed.count(parse_json(R"({"k": 1, "n": 1})")) == 1);
  }
  SECTION("but not for a dead router") {
    first.kill();
    Client other = second.client();
    other.collection(database, "keyed").update_one(Document{{"k", -1}}, change);
    CHECK(other.collection(database, "keyed").count(Document{{"k", 1}}) == 1);
    heal(cluster);
  }
}

TEST_CASE_METHOD(TwoShards, "writes to many, shard key changes and chunk moves take turns") {
  constexpr int kMovers = 2;
  constexpr int kRounds = 20;
  Collection keyed = shard_by_k();
  insert_range(keyed, 0, kMovers, Document{{"k", 1}, {"n", 0}});
  const Pool pool(cluster.uri());
  std::deque<Worker> writers;
  std::deque<Worker> movers;
  for (int id = 0; id < kMovers; ++id) {
    writers.emplace_back(pool, Failures::kForbidden, [this](Client& own, int /*round*/) {
      own.collection(database, "keyed").update_many({}, parse_json(R"({"$inc": {"n": 1}})"));
    });
    movers.emplace_back(pool, Failures::kForbidden, [this, id](Client& own, int /*round*/) {
      own.collection(database, "keyed")
          .update_one(Document{{"_id", id}}, parse_json(R"({"$mul": {"k": -1}})"));
    });
  }
  const std::string ns = database + ".keyed";
  client.admin(Document{{"split", ns}, {"middle", Document{{"k", 10}}}});
  for (const char* to : {"shard0", "shard1", "shard0", "shard1"}) {
    client.admin(Document{{"moveChunk", ns}, {"find", Document{{"k", 10}}}, {"to", to}});
    for (const Worker& writer : writers) writer.await_progress(kRounds);
    for (const Worker& mover : movers) mover.await_progress(2);
  }
  int writes = 0;
  for (Worker& writer : writers) {
    writer.finish();
    writes += writer.succeeded();
  }
  for (Worker& mover : movers) mover.finish();
  CHECK(keyed.count(Document{{"n", writes}}) == kMovers);
}

TEST_CASE_METHOD(TwoShards, "a retry through a second router overtakes the first attempt") {
  collection.update_one(Document{{"_id", 1}}, parse_json(R"({"$set": {"wanted": true}})"));
  second.client().collection(database, kCollection).count();
  const Document command = retryable(
      R"({"update": "c", "updates": [{"q": {"wanted": true}, "u": {"$inc": {"n": 1}}}]})");
  // The first attempt's probe passes, and its write to shard1 is held back.
  const Server& slow = cluster.shard(1).primary();
  set_fail_point(slow, "failCommand", R"({"mode": {"skip": 1}, "data": {"failCommands": ["update"],
      "failInternalCommands": true, "blockConnection": true, "blockTimeMS": 1500}})");
  auto attempt =
      std::async(std::launch::async, [&] { return RawConnection(first).run(database, command); });
  REQUIRE(attempt.wait_for(std::chrono::milliseconds(500)) == std::future_status::timeout);
  set_fail_point(slow, "failCommand", R"({"mode": "off"})");

  // The retry finds a match on shard0 first.
  collection.update_one(Document{{"_id", -1}}, parse_json(R"({"$set": {"wanted": true}})"));
  CHECK(RawConnection(second).run(database, command)["n"].to_long() == 1);
  CHECK(attempt.get()["n"].to_long() == 1);
  CHECK(total() == 1);
}

TEST_CASE_METHOD(TwoShards, "killing a session closes its cursors on the shards") {
  insert_range(collection, 3, 500);
  const Server& shard = cluster.shard(1).primary();
  const std::int64_t before = open_cursors(shard);
  const Document session{{"id", Uuid::generate()}};
  RawConnection(first).run(
      database,
      Document{
          {"find", kCollection}, {"batchSize", 1}, {"noCursorTimeout", true}, {"lsid", session}});
  REQUIRE(open_cursors(shard) == before + 1);
  second.client().admin(Document{{"killAllSessionsByPattern", Array{Document{{"lsid", session}}}}});
  CHECK(open_cursors(shard) == before);
}

}  // namespace ostraca::test
