#include <thread>

#include "tests/cluster/change_stream.h"

namespace ostraca::test {
namespace {

constexpr std::chrono::seconds kPatience{15 * kSlowdown};

Date seconds_from_now(int seconds) {
  const auto time = std::chrono::system_clock::now() + std::chrono::seconds(seconds);
  return {time.time_since_epoch() / std::chrono::milliseconds(1)};
}

void create_index(Client& client, const std::string& database, const char* json) {
  client.run(database,
             Document{{"createIndexes", kCollection}, {"indexes", Array{parse_json(json)}}});
}

ErrorCode modify_index(Client& client, const std::string& database, const char* json) {
  return reply_code(
      client.try_run(database, Document{{"collMod", kCollection}, {"index", parse_json(json)}}));
}

bool shrinks_to(Collection& collection, std::int64_t count) {
  const auto deadline = Clock::now() + kPatience;
  while (collection.count() > count && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return collection.count() == count;
}

TEST_CASE("a TTL index deletes what is due, as change streams see") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  create_index(client, database, R"({"key": {"at": -1}, "name": "ttl", "expireAfterSeconds": 60,
                                     "hidden": true, "partialFilterExpression": {"temp": true}})");
  ChangeStream deletions(
      client, {.database = database, .stages = R"([{"$match": {"operationType": "delete"}}])"});
  const Date past = seconds_from_now(-100);
  const Date future = seconds_from_now(100);
  collection.insert_many(
      std::vector<Document>{{{"_id", 1}, {"temp", true}, {"at", Array{future, past}}},
                            {{"_id", 2}, {"temp", true}, {"at", seconds_from_now(-58)}},
                            {{"_id", 3}, {"temp", true}, {"at", seconds_from_now(-10)}},
                            {{"_id", 4}, {"temp", true}, {"at", 0}},
                            {{"_id", 5}, {"at", past}}});

  // The second falls due with no write to announce it.
  CHECK(shrinks_to(collection, 3));
  CHECK(has_field(deletions.next(), "documentKey", R"({"_id": 1})"));
  CHECK(has_field(deletions.next(), "documentKey", R"({"_id": 2})"));

  CHECK(modify_index(client, database, R"({"name": "ttl", "expireAfterSeconds": 5})") ==
        ErrorCode::kOk);
  CHECK(shrinks_to(collection, 2));
  collection.update_one(Document{{"_id", 5}}, Document{{"$set", Document{{"temp", true}}}});
  CHECK(shrinks_to(collection, 1));
  CHECK(collection.find_one(Document{{"_id", 4}}));
}

TEST_CASE("a transaction that holds a due document does not stop other collections' expiry") {
  Client client = shared_single().client();
  const std::string held_database = new_database();
  const std::string free_database = new_database();
  Collection held = client.collection(held_database, kCollection);
  Collection free = client.collection(free_database, kCollection);
  for (const std::string& database : {held_database, free_database}) {
    create_index(client, database, R"({"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 0})");
  }
  client.admin(Document{{"setParameter", 1}, {"ttlMonitorEnabled", false}});
  held.insert_one(Document{{"at", seconds_from_now(-1)}});
  Session session = client.start_session();
  session.start_transaction();
  held.update_one({}, Document{{"$set", Document{{"at", "never"}}}}, session.options());
  client.admin(Document{{"setParameter", 1}, {"ttlMonitorEnabled", true}});
  free.insert_one(Document{{"at", seconds_from_now(2)}});

  CHECK(shrinks_to(free, 0));
  session.commit_transaction();
  CHECK(held.count() == 1);
}

TEST_CASE("expiry goes on after a restart") {
  Single& single = shared_single();
  const std::string database = new_database();
  {
    Client client = single.client();
    client.admin(Document{{"setParameter", 1}, {"ttlMonitorEnabled", false}});
    create_index(client, database, R"({"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 0})");
    Collection collection = client.collection(database, kCollection);
    insert_range(collection, 0, 1500, Document{{"at", seconds_from_now(-1)}});
    CHECK(collection.count() == 1500);
  }
  single.kill_all();
  single.start_all();
  Client client = shared_single().client();
  Collection collection = client.collection(database, kCollection);
  CHECK(shrinks_to(collection, 0));
}

TEST_CASE("a change to an index reaches every shard, and follows a chunk") {
  Client router = shared_cluster().router().client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Collection collection = router.collection(database, kCollection);
  create_index(router, database, R"({"key": {"at": 1}, "name": "ttl"})");
  insert_range(collection, -5, 5, Document{{"at", seconds_from_now(-100)}});
  CHECK(modify_index(router, database, R"({"name": "ttl", "expireAfterSeconds": 50})") ==
        ErrorCode::kOk);
  CHECK(shrinks_to(collection, 0));

  move_upper_chunk(router, database, "shard0");
  create_index(router, database, R"({"key": {"$**": 1}, "name": "wild", "hidden": true})");
  move_upper_chunk(router, database, "shard1");
  insert_range(collection, -5, 5, Document{{"at", seconds_from_now(-100)}});
  CHECK(shrinks_to(collection, 0));
  const Document hidden{{"$match", Document{{"name", "wild"}, {"spec.hidden", true}}}};
  CHECK(collection.aggregate(Array{Document{{"$indexStats", Document{}}}, hidden}).size() == 2);
}

}  // namespace
}  // namespace ostraca::test
