// What else has to know that a document's long arrays are in segments.
#include <thread>

#include "tests/cluster/change_stream.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr int kElements = 2000;

Document bucket(int id, int size = kElements) {
  Builder out;
  out.add("_id", id).open_array("a");
  for (int at = 0; at < size; ++at) out.push(at);
  return out.close().finish();
}

Document push(Value value) { return {{"$push", Document{{"a", value}}}}; }

struct BucketCase {
  Document run(const char* json) { return client.run(database, parse_json(json)); }

  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  const Document first{{"_id", 1}};
};

TEST_CASE_METHOD(BucketCase, "transactions conflict on a document, whichever segments they change",
                 "[long-array]") {
  collection.insert_one(bucket(1));
  Session session = client.start_session();
  session.start_transaction();
  REQUIRE(collection.find_one(first, session.options()));
  collection.update_one(first, parse_json(R"({"$set": {"a.5": -1}})"));
  CHECK((collection.find_one(first, session.options())->bytes() == bucket(1).bytes()));
  CHECK(thrown_code([&] { collection.update_one(first, push(1), session.options()); }) ==
        ErrorCode::kWriteConflict);
}

TEST_CASE_METHOD(BucketCase, "a retried push adds one element", "[long-array]") {
  collection.insert_one(bucket(1));
  const Session session = client.start_session();
  const Document command{{"findAndModify", kCollection},
                         {"update", push(kElements)},
                         {"fields", parse_json(R"({"a": {"$slice": -1}})")},
                         {"txnNumber", std::int64_t{100}}};
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Document reply = client.run(database, command, {}, session.options());
    CHECK(reply["value"].identical(Document{{"_id", 1}, {"a", Array{kElements - 1}}}));
  }
  CHECK((collection.find_one()->bytes() == bucket(1, kElements + 1).bytes()));
}

TEST_CASE_METHOD(BucketCase, "a push's event names the new element, and a lookup has them all",
                 "[long-array]") {
  collection.insert_one(bucket(1));
  ChangeStream stream(client, {database, kCollection, R"({"fullDocument": "updateLookup"})"});
  collection.update_one(first, push(kElements));
  const Document event = stream.next();
  CHECK(has_field(event, "documentKey", R"({"_id": 1})"));
  CHECK(
      has_field(event["updateDescription"].as_document(), "updatedFields", R"({"a.2000": 2000})"));
  CHECK(event["fullDocument"].identical(bucket(1, kElements + 1)));
}

TEST_CASE_METHOD(BucketCase, "a validator's refusal shows the whole array", "[long-array]") {
  collection.insert_one(bucket(1));
  run(R"({"collMod": "c",
          "validator": {"$jsonSchema": {"properties": {"a": {"bsonType": "string"}}}}})");
  const Document reply =
      RawConnection(shared_single().server())
          .run(database, Document{{"findAndModify", kCollection}, {"update", push(kElements)}});
  CHECK(reply_code(reply) == ErrorCode::kDocumentValidationFailure);
  const Document pushed = bucket(1, kElements + 1);
  CHECK(reply["errInfo"].bytes().find(pushed["a"].bytes()) != std::string_view::npos);
}

TEST_CASE_METHOD(BucketCase, "a hash does not show how an array was cut", "[long-array]") {
  run(R"({"create": "c", "clusteredIndex": {"key": {"_id": 1}, "unique": true}})");
  collection.insert_one(bucket(1, kElements - 300));
  for (int at = kElements - 300; at < kElements; ++at) collection.update_one(first, push(at));
  client.collection(database, "other").insert_one(bucket(1));
  const Document reply = run(R"({"dbHash": 1})");
  const DocumentView hashes = reply["collections"].as_document();
  CHECK(hashes["c"].as_string() == hashes["other"].as_string());
}

TEST_CASE_METHOD(BucketCase, "a pushed date expires its document", "[long-array]") {
  collection.insert_one(bucket(1));
  run(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a", "expireAfterSeconds": 0}]})");
  collection.update_one(first, push(Date{0}));
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(10 * kSlowdown);
  while (collection.count() != 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  CHECK(collection.count() == 0);
  CHECK(run(R"({"validate": "c"})")["valid"].truthy());
}

TEST_CASE_METHOD(BucketCase, "a push keeps materialized views up", "[long-array]") {
  collection.insert_one(bucket(1));
  const Document update = with_fields(push(1), parse_json(R"({"$inc": {"n": 1}})"));
  const auto total = [this](const char* view) {
    return client.collection(database, view).find_one().value()["total"].to_long();
  };
  run(R"({"create": "counted", "viewOn": "c", "materialized": true,
      "pipeline": [{"$group": {"_id": null, "total": {"$sum": "$n"}}}]})");
  collection.update_one(first, update);
  CHECK(total("counted") == 1);
  run(R"({"create": "sized", "viewOn": "c", "materialized": true,
      "pipeline": [{"$group": {"_id": null, "total": {"$sum": {"$size": "$a"}}}}]})");
  collection.update_one(first, update);
  CHECK(total("counted") == 2);
  CHECK(total("sized") == kElements + 2);
}

TEST_CASE("a push's event has a nested shard key", "[long-array]") {
  Client router = shared_cluster().router().client();
  const std::string database = new_database();
  router.admin(Document{{"shardCollection", database + ".c"},
                        {"key", parse_json(R"({"k.x": 1, "k.y": 1, "absent": 1})")}});
  Collection collection = router.collection(database, kCollection);
  collection.insert_one(with_fields(bucket(1), parse_json(R"({"k": {"y": 2, "x": 3}})")));
  ChangeStream stream(router, {database});
  collection.update_one(Document{{"_id", 1}}, push(1));
  CHECK(has_field(stream.next(), "documentKey", R"({"k.x": 3, "k.y": 2, "_id": 1})"));
}

}  // namespace
}  // namespace ostraca::test
