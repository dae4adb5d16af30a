#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/expression/expression.h"
#include "tests/unit/error_of.h"
#include "tests/unit/query/memory_cluster.h"

namespace ostraca::query {
namespace {

constexpr int kDocuments = 2500;  // More than two batches.

std::vector<Document> seeded_documents() {
  std::mt19937 random(7);
  const auto below = [&](unsigned bound) { return static_cast<std::int32_t>(random() % bound); };
  std::vector<Document> documents;
  for (std::int32_t id = 0; id < kDocuments; ++id) {
    const Value numbers[] = {below(100), below(1000) / 7.0, std::int64_t{below(50)} << 56, {}, "x"};
    Builder document;
    document.add("_id", id).add("g", below(9)).add("x", numbers[below(5)]);
    document.add("sub", Document{{"k", below(40)}}).open_array("tags");
    for (int count = below(4); count > 0; --count) document.push(below(20));
    documents.push_back(document.close().finish());
  }
  return documents;
}

struct Fixture {
  Fixture() {
    cluster.collections["c"] = seeded_documents();
    environment.ns = Namespace("db", "c");
    environment.collections = &cluster;
  }

  Pipeline parse(std::string_view stages) {
    written = parse_json(fmt::format(R"({{"stages": {}}})", stages));
    return Pipeline::parse(written["stages"].as_document(), environment);
  }

  std::string run(const Pipeline& pipeline, std::size_t wanted = Batch::kMaxRows) {
    const std::unique_ptr<Source> source = cluster.open(pipeline);
    std::string rows;
    Batch batch{.wanted = wanted};
    for (bool more = true; more;) {
      more = source->next(batch);
      INVARIANT(batch.rows.size() <= wanted);
      for (const Row& row : batch.rows) rows += row.document.bytes();
    }
    return rows;
  }

  ErrorCode failure(std::string_view stages) {
    return test::error_of([&] { run(parse(stages)); });
  }

  MemoryCluster cluster;
  Environment environment;
  Document written;
};

std::string stage_names(const Pipeline& pipeline) {
  Builder stages;
  pipeline.explain_stages(stages);
  std::string names;
  for (const Element& stage : stages.finish_view()) names += stage.value.as_document().front().name;
  return names;
}

TEST_CASE_METHOD(Fixture, "neither splitting nor the size of batches changes a result") {
  const std::string_view stages = GENERATE(
      R"([{"$sort": {"x": -1, "_id": 1}}, {"$skip": 30}, {"$limit": 70}, {"$unset": "x"}])",
      R"([{"$set": {"y": {"$size": "$tags"}}}, {"$sort": {"y": 1, "tags": -1}}, {"$project": {"z": "$sub.k"}}])",
      R"([{"$skip": 1100}, {"$match": {"g": 3}}, {"$limit": 40}])",
      R"([{"$group": {"_id": "$g", "sum": {"$sum": "$x"}, "mean": {"$avg": "$x"}, "n": {"$count": {}},
           "min": {"$min": "$x"}, "first": {"$first": "$x"}, "last": {"$last": "$x"},
           "all": {"$push": "$x"}, "set": {"$addToSet": "$sub"}, "merged": {"$mergeObjects": "$sub"},
           "tail": {"$lastN": {"input": "$x", "n": 3}}, "most": {"$maxN": {"input": "$x", "n": 3}},
           "top": {"$topN": {"output": "$_id", "sortBy": {"x": -1, "_id": 1}, "n": 2}}}}])",
      R"([{"$group": {"_id": {"g": "$g", "k": "$sub.k"}, "d": {"$stdDevPop": "$_id"}}}, {"$set": {"d": {"$round": ["$d", 6]}}}])",
      R"([{"$unwind": {"path": "$tags", "includeArrayIndex": "i"}}, {"$match": {"g": 1, "i": 1}}, {"$sortByCount": "$tags"}])",
      R"([{"$facet": {"n": [{"$count": "n"}], "page": [{"$skip": 1030}, {"$limit": 5}],
           "tags": [{"$unwind": "$tags"}, {"$project": {"tags": 1}}]}}])",
      R"([{"$lookup": {"from": "c", "localField": "tags", "foreignField": "_id", "as": "r"}}, {"$match": {"r.g": 2}}])",
      R"([{"$limit": 3}, {"$unionWith": {"coll": "c", "pipeline": [{"$sortByCount": "$g"}]}}])");
  CAPTURE(stages);
  const Pipeline pipeline = parse(stages);
  const std::string whole = run(pipeline);
  REQUIRE_FALSE(whole.empty());
  CHECK((run(pipeline, 7) == whole));
  cluster.shards = 3;
  CHECK((run(pipeline) == whole));
  CHECK((run(pipeline, 7) == whole));
}

TEST_CASE_METHOD(Fixture, "find, count and distinct give the same rows when split") {
  const Document filter{{"g", 4}};
  const Document sort{{"x", 1}};
  const Document projection{{"tags", 1}};
  const FindRequest request{filter, sort, projection, 5, 200};
  for (const Pipeline& pipeline :
       {Pipeline::for_find(request, environment), Pipeline::for_count(request, environment),
        Pipeline::for_distinct("tags", request, environment)}) {
    cluster.shards = 1;
    const std::string whole = run(pipeline);
    REQUIRE_FALSE(whole.empty());
    cluster.shards = 4;
    CHECK((run(pipeline) == whole));
  }
}

TEST_CASE_METHOD(Fixture, "the scan takes over the filters, sort and limit that can reach it") {
  const Pipeline pipeline = parse(
      R"([{"$sort": {"x": 1}}, {"$project": {"g": 1, "y": "$sub.k"}}, {"$match": {"g": 1}}, {"$skip": 2}, {"$limit": 3}])");
  const ScanRequest& scan = *pipeline.scan();
  CHECK(equal(scan.filter->equality("g"), 1));
  CHECK(scan.sort != nullptr);
  CHECK(scan.limit == 5);
  CHECK(scan.needed.overlaps("sub.k"));
  CHECK_FALSE(scan.needed.overlaps("tags"));
  CHECK(stage_names(pipeline) == "$skip$project");
}

TEST_CASE_METHOD(Fixture, "stages that read other collections run on the merger") {
  const Pipeline pipeline =
      parse(R"([{"$unwind": "$tags"}, {"$unionWith": "d"}, {"$count": "n"}])");
  CHECK(pipeline.other_namespaces() == std::vector{Namespace("db", "d")});
  CHECK(stage_names(pipeline.split().merger) == "$unionWith$group$project");
}

TEST_CASE_METHOD(Fixture, "a limit ends with its last row") {
  const Pipeline pipeline = parse(R"([{"$unwind": "$tags"}, {"$limit": 1}])");
  const std::unique_ptr<Source> source = cluster.open(pipeline);
  Batch batch;
  while (source->next(batch)) CHECK(batch.rows.empty());
  CHECK(batch.rows.size() == 1);
}

TEST_CASE_METHOD(Fixture, "a lookup asks once for a batch, and for less when that is too much") {
  const Pipeline pipeline = parse(
      R"([{"$lookup": {"from": "c", "localField": "_id", "foreignField": "_id", "as": "r"}}])");
  const std::string whole = run(pipeline);
  CHECK(cluster.queries == 1 + 3);
  environment.memory_budget_bytes = 20'000;
  CHECK((
      run(parse(
          R"([{"$lookup": {"from": "c", "localField": "_id", "foreignField": "_id", "as": "r"}}])")) ==
      whole));
}

TEST_CASE_METHOD(Fixture, "blocking stages stop at the memory budget") {
  constexpr ErrorCode kExceeded = ErrorCode::kQueryExceededMemoryLimitNoDiskUseAllowed;
  environment.memory_budget_bytes = 10'000;
  CHECK(failure(R"([{"$sort": {"x": 1}}])") == kExceeded);
  CHECK(failure(R"([{"$sort": {"x": 1}}, {"$limit": 10}])") == ErrorCode::kOk);
  CHECK(failure(R"([{"$group": {"_id": "$_id"}}])") == kExceeded);
  CHECK(failure(R"([{"$group": {"_id": 0, "all": {"$push": "$sub"}}}])") == kExceeded);
  CHECK(failure(R"([{"$group": {"_id": 0, "last": {"$last": "$$ROOT"}}}])") == ErrorCode::kOk);
  CHECK(failure(R"([{"$facet": {"all": [{"$skip": 1}]}}])") == ErrorCode{4031700});
}

TEST_CASE_METHOD(Fixture, "an expression cannot grow or nest without bound") {
  const auto reduce = [&](std::string_view initial, std::string_view step) {
    return failure(fmt::format(
        R"([{{"$limit": 1}}, {{"$set": {{"r": {{"$reduce": {{"input": {{"$range": [0, 1000]}}, "initialValue": {}, "in": {}}}}}}}}}])",
        initial, step));
  };
  CHECK(reduce(R"("x")", R"({"$concat": ["$$value", "$$value"]})") ==
        ErrorCode::kExceededMemoryLimit);
  CHECK(reduce("0", R"(["$$value"])") == ErrorCode::kOverflow);
}

TEST_CASE_METHOD(Fixture, "the cooperate hook interrupts a long expression") {
  environment.cooperate_hook = [] { fail(ErrorCode::kInterrupted, "interrupted"); };
  const Document spec = parse_json(R"({"$map": {"input": {"$range": [0, 100]},
      "in": {"$map": {"input": {"$range": [0, 100]}, "in": "$$this"}}}})");
  const Expression expression = Expression::parse(spec, environment);
  Arena arena;
  CHECK_THROWS_AS(expression.evaluate({}, arena), Error);
}

}  // namespace
}  // namespace ostraca::query
