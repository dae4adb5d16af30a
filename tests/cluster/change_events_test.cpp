// What change streams show. Each case runs on a lone shard and through a router.
#include <catch2/generators/catch_generators.hpp>

#include "proto/fields.h"
#include "tests/cluster/change_stream.h"

namespace ostraca::test {
namespace {

constexpr const char* kExpanded = R"({"showExpandedEvents": true})";

enum class Layout { kLone, kSharded };

// A new collection. If it is sharded, the ids 1 and -1 lie on different shards.
struct Watched {
  explicit Watched(Layout layout)
      : client(layout == Layout::kLone ? shared_single().uri() : shared_cluster().uri()),
        collection(client.collection(database, kCollection)) {
    if (layout == Layout::kLone) {
      run(R"({"create": "c"})");
    } else {
      shard_at_zero(client, database);
    }
  }

  Document run(std::string_view json) { return client.run(database, parse_json(json)); }
  void insert(int id) { collection.insert_one(Document{{"_id", id}}); }
  void update(int id, std::string_view json) {
    collection.update_one(Document{{"_id", id}}, parse_json(json));
  }
  ChangeStream watch(std::string options = "{}", std::string stages = "[]") {
    return {client,
            {.database = database, .options = std::move(options), .stages = std::move(stages)}};
  }
  ChangeStream watch_from(std::string_view option, Value start) {
    return {client, {.database = database, .start = Document{{option, start}}}};
  }

  std::string database = new_database();
  Client client;
  Collection collection;
};

int id_of(DocumentView event) { return event["documentKey"].as_document()["_id"].as_int(); }

TEST_CASE("change streams: writes make events, in order", "[changes]") {
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  watched.insert(7);
  ChangeStream stream = watched.watch();
  CHECK_FALSE(stream.try_next());

  watched.collection.insert_one(parse_json(R"({"_id": 1, "a": [1], "b": {"c": 1, "d": 1}})"));
  watched.insert(-1);
  watched.update(1, R"({"$push": {"a": 2}, "$inc": {"b.c": 1}, "$unset": {"b.d": 1}})");
  watched.update(1, R"({"$set": {"b.c": 2}})");
  CHECK(thrown_code([&] { watched.insert(1); }) == ErrorCode::kDuplicateKey);
  watched.run(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}]})");
  watched.run(R"({"insert": "other", "documents": [{}]})");
  watched.collection.replace_one(Document{{"_id", -1}}, Document{{"x", 1}});
  watched.collection.delete_one(Document{{"_id", 1}});
  watched.collection.update_one(Document{{"_id", -2}}, parse_json(R"({"$set": {"x": 1}})"),
                                Document{{"upsert", true}});

  const std::vector<Document> events = stream.take(6);
  CHECK(has_field(events[0], "fullDocument", R"({"_id": 1, "a": [1], "b": {"c": 1, "d": 1}})"));
  CHECK(
      has_field(events[0], "ns", fmt::format(R"({{"db": "{}", "coll": "c"}})", watched.database)));
  CHECK(has_field(events[1], "documentKey", R"({"_id": -1})"));
  CHECK(has_field(events[2], "updateDescription", R"({"updatedFields": {"a.1": 2, "b.c": 2},
      "removedFields": ["b.d"], "truncatedArrays": []})"));
  CHECK_FALSE(events[2].has("fullDocument"));
  CHECK(has_field(events[3], "operationType", R"("replace")"));
  CHECK(has_field(events[3], "fullDocument", R"({"_id": -1, "x": 1})"));
  CHECK(has_field(events[4], "operationType", R"("delete")"));
  CHECK(has_field(events[4], "documentKey", R"({"_id": 1})"));
  CHECK(has_field(events[5], "operationType", R"("insert")"));
  CHECK_FALSE(stream.try_next());
}

TEST_CASE("change streams: a transaction's events come together, and name it", "[changes]") {
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  ChangeStream stream = watched.watch();
  Session session = watched.client.start_session();
  const Document in_session = session.options();
  session.start_transaction();
  watched.collection.insert_one(Document{{"_id", 9}}, in_session);
  session.abort_transaction();

  // It is large enough to take several log entries on each shard.
  const std::string padding(700'000, 'x');
  session.start_transaction();
  for (const int id : {1, -1, 2, -2, 3, -3}) {
    watched.collection.insert_one(Document{{"_id", id}, {"padding", padding}}, in_session);
  }
  watched.collection.update_one(Document{{"_id", 1}}, parse_json(R"({"$set": {"n": 1}})"),
                                in_session);
  watched.collection.delete_one(Document{{"_id", 1}}, in_session);
  watched.insert(4);
  session.commit_transaction();
  watched.insert(5);

  CHECK_FALSE(stream.next().has("lsid"));
  const std::vector<Document> events = stream.take(8);
  std::string types_of_one;
  for (const Document& event : events) {
    CHECK(event["lsid"].as_document()["id"].identical(session.id()["id"]));
    CHECK(event["txnNumber"].identical(events[0]["txnNumber"]));
    CHECK(event["clusterTime"].identical(events[0]["clusterTime"]));
    if (id_of(event) == 1) types_of_one += event["operationType"].as_string().front();
  }
  CHECK(types_of_one == "iud");
  CHECK(id_of(stream.next()) == 5);
  for (std::size_t i = 0; i + 1 < events.size(); ++i) {
    CHECK(watched.watch_from("resumeAfter", events[i]["_id"])
              .next()["_id"]
              .identical(events[i + 1]["_id"]));
  }
}

TEST_CASE("change streams: resuming", "[changes]") {
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  ChangeStream stream = watched.watch();
  const Document opening_token = stream.post_batch_token();
  insert_range(watched.collection, -2, 0);
  watched.insert(1);
  watched.run(R"({"drop": "c"})");
  watched.insert(2);
  const std::vector<Document> events = stream.take(5);
  CHECK(has_field(events[3], "operationType", R"("drop")"));
  CHECK(has_field(events[4], "operationType", R"("invalidate")"));
  CHECK(stream.has_ended());

  CHECK(id_of(watched.watch_from("resumeAfter", opening_token).next()) == -2);
  CHECK(id_of(watched.watch_from("resumeAfter", events[0]["_id"]).next()) == -1);
  CHECK(id_of(watched.watch_from("startAtOperationTime", events[2]["clusterTime"]).next()) == 1);
  CHECK(watched.watch_from("resumeAfter", events[3]["_id"]).take_types(1) == "invalidate");
  CHECK(id_of(watched.watch_from("startAfter", events[4]["_id"]).next()) == 2);
  CHECK(thrown_code([&] { watched.watch_from("resumeAfter", events[4]["_id"]); }) ==
        ErrorCode::kInvalidResumeToken);

  ChangeStream quiet = watched.watch();
  const Document before = quiet.post_batch_token();
  poll_until("the post-batch token moves on", [&] {
    watched.run(R"({"insert": "other", "documents": [{}]})");
    return !quiet.try_next() && compare(quiet.post_batch_token(), before) > 0;
  });
}

TEST_CASE("change streams: each change of a definition appears once", "[changes]") {
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  ChangeStream expanded(watched.client, {watched.database, "", kExpanded});
  ChangeStream plain(watched.client, {watched.database, ""});
  ChangeStream cluster(watched.client, {"admin", "", R"({"allChangesForCluster": true})"});
  ChangeStream filtered = watched.watch("{}", R"([{"$match": {"operationType": "insert"}}])");

  watched.run(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}]})");
  watched.run(R"({"dropIndexes": "c", "index": "a"})");
  watched.run(R"({"collMod": "c", "changeStreamPreAndPostImages": {"enabled": true}})");
  watched.run(R"({"insert": "other", "documents": [{}]})");
  watched.run(R"({"dropDatabase": 1})");
  watched.insert(1);

  CHECK(has_field(expanded.next(), "operationDescription",
                  R"({"indexes": [{"v": 2, "key": {"a": 1}, "name": "a"}]})"));
  CHECK(expanded.take_types(8) ==
        "dropIndexes modify create insert drop drop dropDatabase invalidate");
  CHECK(plain.take_types(5) == "insert drop drop dropDatabase invalidate");
  CHECK(plain.has_ended());
  CHECK(cluster.take_types(5) == "insert drop drop dropDatabase insert");
  poll_until("the filtered stream ends", [&] {
    REQUIRE_FALSE(filtered.try_next());
    return filtered.has_ended();
  });
}

TEST_CASE("change streams: images and updateLookup", "[changes]") {
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  insert_range(watched.collection, 1, 4);
  ChangeStream available = watched.watch(
      R"({"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable"})");
  ChangeStream required = watched.watch(R"({"fullDocumentBeforeChange": "required"})");
  const Document start = available.post_batch_token();
  watched.update(1, R"({"$set": {"n": 1}})");
  watched.run(R"({"collMod": "c", "changeStreamPreAndPostImages": {"enabled": true}})");
  watched.collection.update_many({}, parse_json(R"({"$inc": {"n": 1}})"));
  watched.collection.delete_one(Document{{"_id", 2}});

  const std::vector<Document> events = available.take(5);
  CHECK(has_field(events[0], "fullDocument", "null"));
  CHECK(has_field(events[0], "fullDocumentBeforeChange", "null"));
  CHECK(has_field(events[1], "fullDocumentBeforeChange", R"({"_id": 1, "n": 1})"));
  CHECK(has_field(events[1], "fullDocument", R"({"_id": 1, "n": 2})"));
  CHECK(has_field(events[4], "fullDocumentBeforeChange", R"({"_id": 2, "n": 1})"));
  CHECK(has_field(events[4], "documentKey", R"({"_id": 2})"));
  CHECK(thrown_code([&] { required.next(); }) == ErrorCode::kNoMatchingDocument);

  ChangeStream lookup(watched.client, {.database = watched.database,
                                       .options = R"({"fullDocument": "updateLookup"})",
                                       .stages = R"([{"$project": {"fullDocument": 1}}])",
                                       .start = Document{{"resumeAfter", start}}});
  CHECK(has_field(lookup.next(), "fullDocument", R"({"_id": 1, "n": 2})"));
  CHECK(has_field(lookup.next(), "fullDocument", R"({"_id": 1, "n": 2})"));
  CHECK(has_field(lookup.next(), "fullDocument", "null"));
  CHECK(has_field(lookup.next(), "fullDocument", R"({"_id": 3, "n": 1})"));
  CHECK(thrown_code([&] { watched.run(R"({"create": "c"})"); }) == ErrorCode::kNamespaceExists);
}

TEST_CASE("change streams: pipelines", "[changes]") {
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  ChangeStream shaped = watched.watch("{}", R"([{"$set": {"n": "$fullDocument._id"}},
      {"$match": {"n": {"$mod": [500, 0]}}}, {"$project": {"n": 1}}])");
  ChangeStream broken = watched.watch("{}", R"([{"$project": {"_id": 0}}])");
  insert_range(watched.collection, -1000, 0);
  insert_range(watched.collection, 0, 1000);
  for (const int n : {-1000, -500, 0, 500}) CHECK(shaped.next()["n"].as_int() == n);
  CHECK(thrown_code([&] { broken.next(); }) == ErrorCode::kChangeStreamFatalError);

  const std::tuple<std::string, std::string, int> refusals[] = {
      {"{}", R"([{"$limit": 1}])", 20},
      {"{}", R"([{"$changeStreamSplitLargeEvent": {}}, {"$match": {}}])", 7182802},
      {R"({"fullDocument": "x"})", "[]", 2},
      {R"({"resumeAfter": {"_data": "00"}})", "[]", 50811},
      {R"({"resumeAfter": {"_data": "zz"}})", "[]", 9},
      {R"({"allChangesForCluster": true})", "[]", 72},
  };
  for (const auto& [options, stages, code] : refusals) {
    CHECK(thrown_code([&] { watched.watch(options, stages); }) == ErrorCode{code});
  }
}

TEST_CASE("change streams: a large event is split, and resumed in the middle", "[changes]") {
  constexpr std::size_t kBytes = std::size_t{9} << 20;
  Watched watched(GENERATE(Layout::kLone, Layout::kSharded));
  watched.run(R"({"collMod": "c", "changeStreamPreAndPostImages": {"enabled": true}})");
  watched.collection.insert_one(Document{{"_id", 1}, {"text", std::string(kBytes, 'a')}});
  ChangeStream::Request request{.database = watched.database,
                                .options = R"({"fullDocumentBeforeChange": "required"})"};
  ChangeStream whole(watched.client, request);
  request.stages = R"([{"$changeStreamSplitLargeEvent": {}}])";
  ChangeStream split(watched.client, request);
  watched.collection.update_one(Document{{"_id", 1}},
                                Document{{"$set", Document{{"text", std::string(kBytes, 'b')}}}});

  CHECK(thrown_code([&] { whole.next(); }) == ErrorCode::kBSONObjectTooLarge);
  const std::vector<Document> fragments = split.take(2);
  CHECK(fragments[0]["splitEvent"].identical(Document{{"fragment", 1}, {"of", 2}}));
  CHECK(fragments[0].has("updateDescription"));
  CHECK(fragments[1].has("fullDocumentBeforeChange"));
  request.start = Document{{"resumeAfter", fragments[0]["_id"]}};
  CHECK(ChangeStream(watched.client, request).next()["_id"].identical(fragments[1]["_id"]));
}

TEST_CASE("change streams: the document key has the shard key", "[changes]") {
  Cluster& cluster = shared_cluster();
  Client router = cluster.client();
  const std::string database = new_database();
  ChangeStream stream(
      router, {.database = database,
               .options = R"({"showExpandedEvents": true, "fullDocument": "updateLookup"})"});
  router.admin(
      Document{{"shardCollection", database + ".c"}, {"key", Document{{"a.b", "hashed"}}}});
  Collection collection = router.collection(database, kCollection);
  collection.insert_one(parse_json(R"({"_id": 1, "a": {"b": 5}})"));
  collection.update_one(Document{{"_id", 1}}, parse_json(R"({"$set": {"n": 1}})"));

  CHECK(stream.take_types(4) == "create createIndexes shardCollection insert");
  CHECK(has_field(stream.next(), "fullDocument", R"({"_id": 1, "a": {"b": 5}, "n": 1})"));
  collection.delete_many({});
  CHECK(has_field(stream.next(), "documentKey", R"({"a.b": 5, "_id": 1})"));
}

}  // namespace
}  // namespace ostraca::test
