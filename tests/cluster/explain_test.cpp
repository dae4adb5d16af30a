#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

struct ExplainedCollection {
  ExplainedCollection() {
    client.run(database, parse_json(R"({"createIndexes": "c", "indexes": [
        {"key": {"a": 1}, "name": "a"}, {"key": {"a": 1, "b": 1}, "name": "ab"}]})"));
    std::vector<Document> documents;
    for (int i = 0; i < 100; ++i) documents.push_back({{"_id", i}, {"a", i % 2}, {"b", i}});
    collection.insert_many(documents);
  }

  Document explain(const char* command) {
    return client.run(database, Document{{"explain", parse_json(command)}});
  }

  // The stages from the top, and the number of documents examined.
  std::string summary(const char* command) {
    const Document reply = explain(command);
    const DocumentView statistics = reply["executionStats"].as_document();
    std::string text;
    for (Value stage = statistics["executionStages"]; stage.is_document();
         stage = stage.as_document()["inputStage"]) {
      text.append(stage.as_document()["stage"].as_string()).push_back(' ');
    }
    return text + std::to_string(statistics["totalDocsExamined"].to_long());
  }

  std::int64_t uses_of(const char* index) {
    const Array pipeline{Document{{"$indexStats", Document{}}},
                         Document{{"$match", Document{{"name", index}}}}};
    return collection.aggregate(pipeline).at(0)["accesses"].as_document()["ops"].to_long();
  }

  Client client = shared_single().client();
  std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
};

TEST_CASE_METHOD(ExplainedCollection, "explain shows what is answered from keys") {
  CHECK(summary(R"({"find": "c", "filter": {"a": 1}, "projection": {"_id": 0, "b": 1}})") ==
        "PROJECTION_COVERED IXSCAN 0");
  CHECK(summary(R"({"count": "c", "query": {"a": 1}})") == "COUNT COUNT_SCAN 0");
  CHECK(summary(R"({"distinct": "c", "key": "a"})") == "DISTINCT DISTINCT_SCAN 0");
  CHECK(summary(R"({"delete": "c", "deletes": [{"q": {"a": 1}, "limit": 0}]})") ==
        "DELETE FETCH IXSCAN 50");
  CHECK(collection.count() == 100);
}

TEST_CASE_METHOD(ExplainedCollection, "a query's shape leaves out its constants") {
  const Document one = explain(R"({"find": "c", "filter": {"a": 1}})");
  const Document same = explain(R"({"find": "c", "filter": {"a": {"$eq": 7}}})");
  const Document other = explain(R"({"find": "c", "filter": {"a": {"$gt": 1}}})");
  CHECK(one["queryShapeHash"].identical(same["queryShapeHash"]));
  CHECK_FALSE(one["queryShapeHash"].identical(other["queryShapeHash"]));
  CHECK(one["executionStats"].as_document()["allPlansExecution"].as_document().count() == 2);
}

TEST_CASE_METHOD(ExplainedCollection, "an index's uses are counted until it is hidden") {
  collection.find(Document{{"a", 1}}, Document{{"batchSize", 10}});
  collection.update_one(Document{{"_id", 1}}, parse_json(R"({"$set": {"b": [1, 2]}})"));
  CHECK(uses_of("a") == 1);
  CHECK(uses_of("ab") == 0);
  CHECK(uses_of("_id_") == 1);
  client.run(database, parse_json(R"({"collMod": "c", "index": {"name": "a", "hidden": true}})"));
  CHECK(uses_of("a") == 0);
  CHECK(uses_of("_id_") == 1);
}

}  // namespace
}  // namespace ostraca::test
