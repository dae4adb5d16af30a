#include <future>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr const char* kTransient = "TransientTransactionError";

Document by_id(int id) { return {{"_id", id}}; }
Document add(int amount) { return {{"$inc", Document{{"n", amount}}}}; }

// Whether it fails with that code, and invites the driver to run the transaction again.
bool fails_transiently(ErrorCode code, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code() == code && has_error_label(error, kTransient);
  }
  return false;
}

// Ten documents {_id, n: 0}, and a session that has started a transaction.
struct Scene {
  explicit Scene(const Deployment& deployment) : client(deployment.client()) {
    insert_range(collection, 0, 10, Document{{"n", 0}});
    session.start_transaction();
  }

  std::int64_t value(int id, DocumentView options = {}) {
    return collection.find_one(by_id(id), options).value()["n"].to_long();
  }

  Client client;
  std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  Session session = client.start_session();
  Document inside = session.options();
};

// A transaction sent by hand, so that no driver retries any of it.
class RawTransaction {
 public:
  RawTransaction(const Server& server, const std::string& database, int id) {
    const Document update{{"update", kCollection},
                          {"updates", Array{Document{{"q", by_id(id)}, {"u", add(1)}}}},
                          {"startTransaction", true}};
    REQUIRE(reply_code(RawConnection(server).run(database, with_fields(update, fields_))) ==
            ErrorCode::kOk);
  }

  ErrorCode end(const Server& server, const char* command) const {
    return reply_code(
        RawConnection(server).run("admin", with_fields(Document{{command, 1}}, fields_)));
  }

 private:
  Document fields_{{"lsid", Document{{"id", Uuid::generate()}}},
                   {"txnNumber", std::int64_t{1}},
                   {"autocommit", false}};
};

TEST_CASE("every kind of read in a transaction sees its writes, and its snapshot") {
  Scene scene(shared_set());
  Collection& collection = scene.collection;
  scene.client.run(scene.database, parse_json(R"({"createIndexes": "c",
      "indexes": [{"key": {"n": 1}, "name": "n"}]})"));
  collection.update_many(parse_json(R"({"_id": {"$lt": 3}})"), add(5), scene.inside);
  collection.delete_one(by_id(9), scene.inside);
  collection.insert_one(parse_json(R"({"_id": 20, "n": [5, 6]})"), scene.inside);
  Collection created = scene.client.collection(scene.database, "created");
  created.insert_one(by_id(1), scene.inside);
  collection.insert_one(Document{{"_id", 30}, {"n", 5}});

  CHECK(collection.count({}, scene.inside) == 10);
  CHECK(collection.find(Document{{"n", 5}}, scene.session.options(Document{{"batchSize", 1}}))
            .size() == 4);
  CHECK(collection.count(parse_json(R"({"n": {"$gt": 5, "$lt": 6}})"), scene.inside) == 1);
  const Array join{parse_json(
      R"({"$lookup": {"from": "c", "localField": "_id", "foreignField": "_id", "as": "c"}})")};
  CHECK(to_json(created.aggregate(join, scene.inside).at(0)) ==
        to_json(parse_json(R"({"_id": 1, "c": [{"_id": 1, "n": 5}]})")));
  CHECK(collection.count(Document{{"n", 5}}) == 1);
  CHECK(created.count() == 0);

  scene.session.commit_transaction();
  scene.session.commit_transaction();
  CHECK(collection.count(Document{{"n", 5}}) == 5);
  CHECK(created.count() == 1);
}

TEST_CASE("the second writer of a document loses, and a failed statement aborts") {
  Scene scene(shared_set());
  scene.collection.update_one(by_id(1), add(1), scene.inside);
  Session second = scene.client.start_session();
  second.start_transaction();
  scene.collection.update_one(by_id(2), add(1), second.options());
  // One that changes nothing is no conflict.
  scene.collection.update_one(by_id(1), add(0), second.options());
  CHECK(fails_transiently(ErrorCode::kWriteConflict, [&] {
    scene.collection.update_one(by_id(1), add(1), second.options());
  }));
  CHECK(fails_transiently(ErrorCode::kNoSuchTransaction, [&] { second.commit_transaction(); }));

  CHECK(thrown_code([&] { scene.collection.insert_one(by_id(3), scene.inside); }) ==
        ErrorCode::kDuplicateKey);
  CHECK(fails_transiently(ErrorCode::kNoSuchTransaction,
                          [&] { scene.session.commit_transaction(); }));
  CHECK(scene.collection.count(Document{{"n", 0}}) == 10);
}

TEST_CASE("a transaction past its lifetime loses its locks and cursors") {
  Single& single = shared_single();
  Scene scene(single);
  const auto set_lifetime = [&](int seconds) {
    scene.client.admin(Document{{"setParameter", 1}, {"transactionLifetimeLimitSeconds", seconds}});
  };
  set_lifetime(kSlowdown);
  scene.collection.update_one(by_id(1), add(1), scene.inside);
  set_lifetime(60);
  const Document found =
      scene.client.run(scene.database, Document{{"find", kCollection}, {"batchSize", 1}},
                       ReadPreference::kPrimary, scene.inside);

  scene.collection.update_one(by_id(1), add(10));
  CHECK(scene.value(1) == 10);
  const Document kill{{"killCursors", kCollection},
                      {"cursors", Array{found["cursor"].as_document()["id"]}}};
  CHECK(scene.client.run(scene.database, kill)["cursorsKilled"].as_document().empty());
  CHECK(fails_transiently(ErrorCode::kNoSuchTransaction,
                          [&] { scene.session.commit_transaction(); }));
}

TEST_CASE("a transaction's cursor cannot be read from outside it") {
  Single& single = shared_single();
  const Scene scene(single);
  const RawConnection connection(single.server());
  const auto run = [&](DocumentView command, DocumentView fields) {
    return connection.run(scene.database, with_fields(command, fields));
  };
  const Document outside{{"lsid", Document{{"id", Uuid::generate()}}}};
  const Document inside =
      with_fields(outside, Document{{"txnNumber", std::int64_t{1}}, {"autocommit", false}});
  const Document found =
      run(Document{{"find", kCollection}, {"batchSize", 1}, {"startTransaction", true}}, inside);
  const Document get_more{{"getMore", found["cursor"].as_document()["id"]},
                          {"collection", kCollection}};
  CHECK(reply_code(run(get_more, outside)) == ErrorCode{50740});
  CHECK(batch_of(run(get_more, inside)).count() == 9);
}

TEST_CASE("a new primary knows which transactions were committed") {
  ReplicaSet& set = shared_set();
  Scene scene(set);
  Server& old_primary = set.primary();
  const RawTransaction committed(old_primary, scene.database, 1);
  const RawTransaction open(old_primary, scene.database, 2);
  REQUIRE(committed.end(old_primary, "commitTransaction") == ErrorCode::kOk);
  SECTION("after a kill") { old_primary.kill(); }
  SECTION("after a step-down") {
    old_primary.client().admin(Document{{"replSetStepDown", 2}, {"secondaryCatchUpPeriodSecs", 1}});
  }

  const Server& primary = set.primary();
  CHECK(committed.end(primary, "commitTransaction") == ErrorCode::kOk);
  CHECK(committed.end(primary, "abortTransaction") == ErrorCode::kTransactionCommitted);
  CHECK(open.end(primary, "commitTransaction") == ErrorCode::kNoSuchTransaction);
  scene.collection.update_one(by_id(2), add(10));
  CHECK(scene.value(1) == 1);
  CHECK(scene.value(2) == 10);
}

TEST_CASE("a transaction of many log entries appears at once, on a secondary too") {
  constexpr int kDocuments = 64;
  ReplicaSet& set = shared_set();
  Scene scene(set);
  const std::string padding(std::size_t{1} << 20, 'x');
  for (int id = 100; id < 100 + kDocuments; ++id) {
    scene.collection.insert_one(Document{{"_id", id}, {"padding", padding}}, scene.inside);
  }
  auto first_count = std::async(std::launch::async, [&scene, address = set.secondary().address()] {
    Client client = Client::direct(address);
    Collection copy = client.collection(scene.database, kCollection, ReadPreference::kSecondary);
    const Document added{{"_id", Document{{"$gte", 100}}}};
    const auto deadline = Clock::now() + Seconds(20 * kSlowdown);
    std::int64_t count = 0;
    while (count == 0 && Clock::now() < deadline) count = copy.count(added);
    return count;
  });
  scene.session.commit_transaction();
  CHECK(first_count.get() == kDocuments);
}

}  // namespace
}  // namespace ostraca::test
