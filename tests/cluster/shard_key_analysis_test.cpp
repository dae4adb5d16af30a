#include <catch2/generators/catch_generators.hpp>

#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

constexpr int kDocuments = 1000;

// On one member, or through a router with half the documents on each shard.
struct AnalyzedCollection {
  explicit AnalyzedCollection(bool sharded)
      : client(sharded ? shared_cluster().client() : shared_single().client()) {
    if (sharded) shard_at_zero(client, database);
    std::vector<Document> documents;
    for (int i = 0; i < kDocuments; ++i) {
      documents.push_back({{"_id", i % 2 == 0 ? i : -i},
                           {"down", -i},
                           {"mixed", i * 7919 % 1009},
                           {"in", Document{{"few", i % 3}}},
                           {"rare", i % 10 == 0 ? Value(i) : Value()},
                           {"list", Array{i}}});
    }
    client.collection(database, kCollection).insert_many(documents);
  }

  Document try_analyze(const std::string& fields, const char* collection = kCollection) {
    const Document command{{"analyzeShardKey", database + "." + collection}};
    return client.try_run("admin", with_fields(command, parse_json(fields)));
  }

  Document characteristics(const std::string& key, const std::string& options = "") {
    const Document reply = try_analyze(R"({"key": )" + key + options + "}");
    REQUIRE(reply_code(reply) == ErrorCode::kOk);
    return Document(reply["keyCharacteristics"].as_document());
  }

  std::string monotonicity(const std::string& key) {
    return describe(characteristics(key)["monotonicity"]);
  }

  Client client;
  std::string database = new_database();
};

TEST_CASE("analyzeShardKey counts a key's values") {
  AnalyzedCollection analyzed(GENERATE(false, true));
  const Document few = analyzed.characteristics(R"({"in.few": 1})");
  CHECK(few["numDocsTotal"].identical(std::int64_t{kDocuments}));
  CHECK(few["numDocsSampled"].identical(std::int64_t{kDocuments}));
  CHECK(few["numDistinctValues"].identical(std::int64_t{3}));
  CHECK(few["isUnique"].identical(false));
  CHECK(describe(few["mostCommonValues"].as_document().front().value) ==
        "{ value: { in.few: 0 }, frequency: 334 }");

  const Document rare = analyzed.characteristics(R"({"rare": "hashed"})");
  CHECK(rare["mostCommonValues"].as_document().count() == 5);
  CHECK(describe(rare["mostCommonValues"].as_document().front().value) ==
        "{ value: { rare: null }, frequency: 900 }");

  const Document ids = analyzed.characteristics(R"({"_id": 1})", R"(, "sampleSize": 70)");
  CHECK(ids["isUnique"].identical(true));
  CHECK(ids["numDistinctValues"].to_long() == 70);
  CHECK(analyzed.characteristics(R"({"_id": 1})", R"(, "sampleRate": 0.1)")["numDocsSampled"]
            .to_long() == 100);
}

TEST_CASE("analyzeShardKey compares a key with each shard's order of insertion") {
  AnalyzedCollection analyzed(GENERATE(false, true));
  CHECK(analyzed.monotonicity(R"({"down": 1})") ==
        R"({ recordIdCorrelationCoefficient: -1.0, type: "monotonic" })");
  for (const char* key : {R"({"down": "hashed"})", R"({"mixed": 1})", R"({"in.few": 1, "down": 1})",
                          R"({"none": 1})", R"({"none": 1, "down": "hashed"})"}) {
    CAPTURE(key);
    CHECK(analyzed.monotonicity(key).ends_with(R"("not monotonic" })"));
  }
}

TEST_CASE("analyzeShardKey refuses what MongoDB refuses") {
  AnalyzedCollection analyzed(GENERATE(false, true));
  const std::pair<const char*, int> refusals[] = {
      {R"({"key": {"list": 1}})", 2},
      {R"({"key": {"down": -1}})", 2},
      {R"({"key": {}})", 2},
      {R"({"key": {"down": 1}, "sampleSize": 0})", 2},
      {R"({"key": {"down": 1}, "sampleSize": 3})", 72},
      {R"({"key": {"down": 1}, "sampleRate": 1.5})", 2},
      {R"({"key": {"down": 1}, "sampleRate": 1e-9})", 7826505},
      {R"({"key": {"down": 1}, "sampleRate": 1, "sampleSize": 9})", 72},
      {R"({"key": {"down": 1}, "keyCharacteristics": false, "readWriteDistribution": false})", 72},
  };
  for (const auto& [fields, code] : refusals) {
    CAPTURE(fields);
    CHECK(reply_code(analyzed.try_analyze(fields)) == ErrorCode{code});
  }

  analyzed.client.run(analyzed.database, Document{{"create", "empty"}});
  analyzed.client.run(analyzed.database, Document{{"create", "view"}, {"viewOn", kCollection}});
  const std::pair<const char*, int> collections[] = {
      {"absent", 26}, {"empty", 20}, {"view", 166}, {"system.views", 20}};
  for (const auto& [name, code] : collections) {
    CAPTURE(name);
    CHECK(reply_code(analyzed.try_analyze(R"({"key": {"a": 1}})", name)) == ErrorCode{code});
  }
}

}  // namespace
}  // namespace ostraca::test
