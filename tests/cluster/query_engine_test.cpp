// Spilling, parallel scans and the join strategies give the answers of the plain ways.
#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <fstream>
#include <random>

#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

using Lines = std::vector<std::string>;

struct Settings {
  std::int64_t budget_bytes = std::int64_t{100} << 20;
  std::int64_t threads = 1;
};

Document json(const std::string& text) { return parse_json(text); }

Lines sorted(Lines lines) {
  std::ranges::sort(lines);
  return lines;
}

// Fields of mixed types, some missing, with few enough values to repeat.
std::vector<Document> make_documents(int count, unsigned seed) {
  std::mt19937 dice(seed);
  const auto below = [&dice](unsigned limit) { return static_cast<int>(dice() % limit); };
  const auto mixed = [&]() -> OwnedValue {
    switch (below(12)) {
      case 0: return {};
      case 1: return OwnedValue(Value::null());
      case 2: return OwnedValue(Array{below(40), below(40)});
      case 3: return OwnedValue(Document{{"x", below(40)}});
      case 4: return OwnedValue(Array{Document{{"x", below(40)}}});
      case 5: return OwnedValue(fmt::format("a long and common prefix {}", below(40)));
      case 6: return OwnedValue(below(80) / 2.0);
      default: return OwnedValue(below(40));
    }
  };
  std::vector<Document> documents;
  for (int id = 0; id < count; ++id) {
    documents.push_back({{"_id", id},
                         {"k", mixed()},
                         {"g", below(count / 2)},
                         {"n", below(100)},
                         {"tags", Array{below(7), below(7)}}});
  }
  return documents;
}

// A database on one member, or with its collections sharded.
class Queries {
 public:
  explicit Queries(bool sharded)
      : deployment_(sharded ? static_cast<Deployment&>(shared_cluster()) : shared_single()),
        client_(deployment_.client()),
        sharded_(sharded) {}
  Queries(const Queries&) = delete;
  ~Queries() {
    set({.threads = 0});
    set_parameter("parallelScanMinDocuments", 8192);
  }

  void load(const std::string& name, const std::vector<Document>& documents) {
    if (sharded_) {
      client_.admin(Document{{"shardCollection", database_ + "." + name},
                             {"key", Document{{"_id", "hashed"}}}});
    }
    client_.collection(database_, name).insert_many(documents, Document{{"ordered", false}});
  }

  void set(Settings settings) {
    set_parameter("queryStageMemoryBytes", settings.budget_bytes);
    set_parameter("queryThreads", settings.threads);
    set_parameter("parallelScanMinDocuments", 1);
  }

  void set_parameter(std::string_view name, std::int64_t value) {
    for (const Server* server : deployment_.servers()) {
      Client::direct(server->address()).admin(Document{{"setParameter", 1}, {name, value}});
    }
  }

  Lines run(const std::string& command) {
    Lines rows;
    for (const Document& row : client_.drain(database_, json(command)))
      rows.push_back(to_json(row));
    return rows;
  }
  Lines aggregate(const std::string& stages, const std::string& options = "") {
    return run(R"({"aggregate": "c", "cursor": {}, "pipeline": [)" + stages + "]" + options + "}");
  }
  std::string distinct(const std::string& key) {
    const Document reply = client_.run(database_, Document{{"distinct", "c"}, {"key", key}});
    return to_json(reply["values"].as_document());
  }
  void command(const std::string& text) { client_.run(database_, json(text)); }

 private:
  Deployment& deployment_;
  Client client_;
  bool sharded_;
  std::string database_ = new_database();
};

constexpr const char* kOrderedOutputs = R"("first": {"$first": "$n"}, "last": {"$last": "$k"},
    "all": {"$push": "$_id"}, "some": {"$firstN": {"input": "$n", "n": 2}},
    "top": {"$top": {"output": "$_id", "sortBy": {"n": 1}}},
    "sum": {"$sum": "$n"}, "mean": {"$avg": "$n"}, "count": {"$count": {}}})";

std::string group_by(const std::string& key) {
  return R"({"$group": {"_id": )" + key + ", " + kOrderedOutputs + R"(}, {"$sort": {"_id": 1}})";
}

const std::vector<std::string> kPipelines = {
    R"({"$sort": {"k": 1}})",
    R"({"$sort": {"n": -1, "k": 1}}, {"$limit": 700})",
    R"({"$sort": {"n": 1}}, {"$limit": 7})",
    R"({"$match": {"n": {"$lt": 60}}}, {"$unwind": "$tags"}, {"$set": {"m": {"$add": ["$n", 1]}}})",
    R"({"$match": {"n": {"$lt": 60}}}, {"$count": "matches"})",
    R"({"$sortByCount": "$g"}, {"$sort": {"count": 1, "_id": 1}})",
    group_by(R"("$g")"),
    group_by(R"({"k": "$k.x", "n": "$n"})"),
    R"({"$unwind": "$tags"}, )" + group_by(R"("$tags")"),
};

TEST_CASE("spilled and parallel queries give the rows of plain ones, in order", "[engine]") {
  Queries queries(GENERATE(false, true));
  queries.load("c", make_documents(3000, 1));
  queries.command(R"({"delete": "c", "deletes": [{"q": {"_id": {"$lt": 600}}, "limit": 0}]})");
  queries.set({});
  std::vector<Lines> expected;
  for (const std::string& stages : kPipelines) expected.push_back(queries.aggregate(stages));

  for (const Settings settings : {Settings{8192, 1}, Settings{.threads = 3}, Settings{65536, 5}}) {
    queries.set(settings);
    for (std::size_t index = 0; index < kPipelines.size(); ++index) {
      CAPTURE(settings.budget_bytes, settings.threads, kPipelines[index]);
      CHECK((queries.aggregate(kPipelines[index]) == expected[index]));
    }
  }
}

TEST_CASE("a parallel distinct gives the values of a plain one", "[engine]") {
  Queries queries(GENERATE(false, true));
  queries.load("c", make_documents(6000, 5));
  for (const char* key : {"k", "k.x", "g", "tags"}) {
    CAPTURE(key);
    queries.set({});
    const std::string expected = queries.distinct(key);
    // With the second, the threads' tables overflow.
    for (const Settings settings : {Settings{.threads = 3}, Settings{200'000, 2}}) {
      queries.set(settings);
      CHECK((queries.distinct(key) == expected));
    }
  }
}

TEST_CASE("what an index lets a query pass over changes no row", "[engine]") {
  const std::string order = R"({"$sort": {"n": -1, "g": 1, "_id": 1}}, )";
  const std::vector<std::string> pipelines = {
      order + R"({"$skip": 1500})", order + R"({"$skip": 1500}, {"$limit": 3})",
      R"({"$match": {"tags": 3}}, )" + order + R"({"$skip": 100})",
      order + R"({"$group": {"_id": "$n", "k": {"$first": "$k"}}}, {"$sort": {"_id": 1}})",
      order + R"({"$group": {"_id": "$g", "n": {"$first": "$n"}}}, {"$sort": {"_id": 1}})"};
  Queries queries(GENERATE(false, true));
  queries.load("c", make_documents(2000, 6));
  std::vector<Lines> expected;
  for (const std::string& stages : pipelines) expected.push_back(queries.aggregate(stages));
  queries.command(
      R"({"createIndexes": "c", "indexes": [{"name": "i", "key": {"n": -1, "g": 1, "_id": 1}}]})");
  for (std::size_t index = 0; index < pipelines.size(); ++index) {
    CAPTURE(pipelines[index]);
    CHECK((queries.aggregate(pipelines[index]) == expected[index]));
  }
}

TEST_CASE("a query spills only if it is allowed to", "[engine]") {
  constexpr ErrorCode kRefused = ErrorCode::kQueryExceededMemoryLimitNoDiskUseAllowed;
  Queries queries(GENERATE(false, true));
  queries.load("c", make_documents(1000, 2));
  queries.set({.budget_bytes = 8192});
  for (const char* stage : {R"({"$sort": {"n": 1}})", R"({"$group": {"_id": "$g"}})"}) {
    const auto code_with = [&](const char* option) {
      return thrown_code([&] { queries.aggregate(stage, option); });
    };
    CHECK(code_with(R"(, "allowDiskUse": false)") == kRefused);
    queries.set_parameter("allowDiskUseByDefault", 0);
    CHECK(code_with("") == kRefused);
    CHECK(code_with(R"(, "allowDiskUse": true)") == ErrorCode::kOk);
    queries.set_parameter("allowDiskUseByDefault", 1);
    CHECK(code_with("") == ErrorCode::kOk);
  }
  CHECK(queries.run(R"({"find": "c", "sort": {"n": 1}})").size() == 1000);
}

TEST_CASE("a window's partition may be larger than the budget", "[engine]") {
  Queries queries(false);
  queries.load("c", make_documents(2000, 3));
  // With the second, documents join the spilled ones while those are being read.
  for (const char* window : {R"(["unbounded", "unbounded"])", "[0, 100]"}) {
    const std::string stages = R"({"$set": {"pad": {"$range": [0, 50]}}}, {"$setWindowFields":
        {"sortBy": {"_id": 1}, "output": {"s": {"$sum": "$n", "window": {"documents": )" +
                               std::string(window) + "}}}}}";
    queries.set({});
    const Lines expected = queries.aggregate(stages);
    queries.set({.budget_bytes = 49152});
    CHECK((queries.aggregate(stages) == expected));
  }
  const auto without_disk = [&] {
    queries.aggregate(R"({"$setWindowFields": {"output": {"s": {"$sum": "$n"}}}})",
                      R"(, "allowDiskUse": false)");
  };
  CHECK(thrown_code(without_disk) == ErrorCode::kQueryExceededMemoryLimitNoDiskUseAllowed);
}

TEST_CASE("the longest chain of stages fits a fiber's stack", "[engine]") {
  Queries queries(false);
  queries.load("c", make_documents(2, 4));
  // No stage stands for more steps than this one.
  const std::string fill = R"(, {"$fill": {"partitionBy": {"$add": ["$n", 1]}, "sortBy": {"n": 1},
      "output": {"a": {"method": "locf"}, "b": {"value": 1}}}})";
  const auto with_fills = [&](std::string stages, int count) {
    while (count-- > 0) stages += fill;
    return stages;
  };
  const auto nested = [&](int inner, int outer) {
    const std::string pipeline = with_fills(R"({"$skip": 1})", inner - 1);
    return with_fills(R"({"$unionWith": {"coll": "c", "pipeline": [)" + pipeline + "]}}", outer);
  };
  CHECK(queries.aggregate(nested(1000, 100)).size() == 3);
  CHECK(thrown_code([&] { queries.aggregate(nested(1000, 101)); }) == ErrorCode{7749501});
}

TEST_CASE("a filter of many conditions is divided in linear time", "[engine]") {
  Queries queries(false);
  queries.load("c", make_documents(2, 5));
  queries.command(R"({"createIndexes": "c", "indexes": [{"key": {"n": 1}, "name": "n"}]})");
  std::string conditions = R"("$or": [{"n": {"$gte": 0}}, {"_id": 0}])";
  for (int field = 0; field < 20'000; ++field) conditions += fmt::format(R"(, "f{}": null)", field);
  const std::string stages = R"({"$set": {"q": 1}}, {"$match": {)" + conditions + "}}";
  CHECK(queries.aggregate(stages, R"(, "maxTimeMS": 20000)").size() == 2);
}

TEST_CASE("a row too large for a message fails only its own query", "[engine]") {
  Queries queries(true);
  queries.load("c", {Document{{"_id", 1}, {"s", std::string(std::size_t{13} << 20, 'x')}}});
  const auto quadruple = [&] {
    queries.aggregate(R"({"$set": {"a": "$s", "b": "$s", "c": "$s"}})");
  };
  CHECK(thrown_code(quadruple) == ErrorCode::kBSONObjectTooLarge);
}

TEST_CASE("a parallel scan fails only on a document that one thread would reach", "[engine]") {
  Queries queries(false);
  queries.load("c", make_documents(6000, 3));
  queries.set({.threads = 4});
  const std::string failing_late =
      R"({"$set": {"q": {"$divide": [1, {"$subtract": ["$_id", 5900]}]}}},
                                      {"$unwind": "$tags"})";
  CHECK(queries.aggregate(failing_late + R"(, {"$limit": 3000}, {"$project": {"q": 1}})").size() ==
        3000);
  CHECK(thrown_code([&] { queries.aggregate(failing_late + R"(, {"$project": {"q": 1}})"); }) !=
        ErrorCode::kOk);
}

TEST_CASE("a shard's part of a group may be larger than a message", "[engine]") {
  Queries queries(true);
  queries.load("c", make_documents(140, 4));
  const std::string text(std::size_t{900} << 10, 'x');
  const Lines sizes = queries.aggregate(
      R"({"$match": {"_id": {"$lt": 30}}}, {"$set": {"i": {"$range": [0, {"$cond": ["$_id", 0, 60]}]}}},
      {"$unwind": "$i"}, {"$group": {"_id": null, "all": {"$push": {"i": "$i", "text": ")" +
      text +
      R"("}}}}, {"$project": {"_id": 0, "same": {"$eq": ["$all.i", {"$range": [0, 60]}]}}})");
  CHECK(sizes == Lines{to_json(Document{{"same", true}})});
}

std::int64_t peak_resident_bytes(Server& server) {
  std::ifstream status(fmt::format("/proc/{}/status", server.process().pid()));
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

TEST_CASE("a sort and a group of ten times the budget stay near it", "[engine]") {
  constexpr std::int64_t kBudget = 16 << 20;
  const std::string stage =
      GENERATE(R"({"$sort": {"i": 1}})",
               R"({"$group": {"_id": ["$i", "$_id"], "text": {"$max": "$text"}}})");
  Single single;
  Client client = single.client();
  client.admin(Document{{"setParameter", 1}, {"queryStageMemoryBytes", kBudget}});
  client.collection("d", "c").insert_many(make_documents(40, 5));
  const std::int64_t before = peak_resident_bytes(single.server());
  const Array pipeline{json(R"({"$set": {"i": {"$range": [0, 1000]}}})"),
                       Document{{"$unwind", "$i"}},
                       Document{{"$set", Document{{"text", std::string(4200, 'x')}}}}, json(stage),
                       json(R"({"$group": {"_id": 0, "n": {"$sum": {"$strLenBytes": "$text"}}}})")};
  CHECK(client.collection("d", "c").aggregate(pipeline).at(0)["n"].to_long() == 40 * 1000 * 4200);
  // The allocator keeps some freed pages, and a program's own pages come in as they are used.
  if (kSlowdown == 1) CHECK(peak_resident_bytes(single.server()) - before < 3 * kBudget);
}

// A join, and stages that give the same result with a query for each row: a leading $redact that
// reads a variable leaves nothing to share.
struct JoinCase {
  const char* options;
  const char* stages;
  const char* equality = "";  // What the options' localField and foreignField come to.
};

constexpr const char* kByNumber = R"("localField": "n", "foreignField": "k",)";
constexpr const char* kNumberEquals =
    R"({"$match": {"$expr": {"$in": ["$$n", {"$cond": [{"$isArray": "$k"}, "$k", ["$k"]]}]}}},)";

constexpr JoinCase kJoins[] = {
    {kByNumber, "", kNumberEquals},
    {kByNumber, R"({"$match": {"n": {"$gt": 30}, "$expr": {"$gt": ["$g", "$$n"]}}},)",
     kNumberEquals},
    {kByNumber, R"({"$sort": {"g": 1, "_id": 1}}, {"$limit": 2},)", kNumberEquals},
    {"", R"({"$match": {"$expr": {"$eq": ["$k", "$$k"]}}},)"},
    {"",
     R"({"$match": {"n": {"$lt": 70}, "$expr": {"$and": [{"$eq": ["$$k.x", "$k.x"]}, "$$n"]}}},)"},
    {"", R"({"$group": {"_id": "$n"}}, {"$match": {"$expr": {"$lt": ["$_id", "$$n"]}}},)"},
    {"", R"({"$match": {"n": 3}},)"},
};

std::string lookup(const std::string& options, const std::string& stages) {
  return R"({"$lookup": {"from": "f", "as": "r", "let": {"k": "$k", "n": "$n"}, )" + options +
         R"("pipeline": [)" + stages + R"({"$sort": {"_id": 1}}]}})";
}

TEST_CASE("every join strategy gives what a query for each row does", "[engine]") {
  const std::string alone = R"({"$redact": {"$cond": ["$$n", "$$KEEP", "$$KEEP"]}},)";
  const std::string unwind = R"(, {"$unwind": {"path": "$r", "includeArrayIndex": "i",
      "preserveNullAndEmptyArrays": true}}, {"$project": {"i": 1, "r._id": 1}})";
  Queries queries(GENERATE(false, true));
  queries.load("c", make_documents(120, 6));
  queries.load("f", make_documents(150, 7));
  std::vector<std::pair<std::string, Lines>> cases;
  for (const JoinCase& join : kJoins) {
    const std::string naive = lookup("", alone + join.equality + join.stages);
    const std::string planned = lookup(join.options, join.stages);
    cases.emplace_back(planned, sorted(queries.aggregate(naive)));
    cases.emplace_back(planned + unwind,
                       sorted(queries.aggregate(naive + R"(, {"$set": {"i": 0}})" + unwind)));
  }
  for (const bool indexed : {false, true}) {
    if (indexed) {
      queries.command(R"({"createIndexes": "f", "indexes": [{"key": {"k": 1}, "name": "k"},
                                                            {"key": {"k.x": 1}, "name": "x"}]})");
    }
    for (const Settings settings : {Settings(), Settings{.budget_bytes = 4096}}) {
      queries.set(settings);
      for (const auto& [stages, expected] : cases) {
        CAPTURE(indexed, settings.budget_bytes, stages);
        CHECK((sorted(queries.aggregate(stages)) == expected));
      }
    }
  }
}

TEST_CASE("a graph search gives the same in batches as for one row at a time", "[engine]") {
  const std::string search = R"({"$graphLookup": {"from": "f", "startWith": "$g", "as": "r",
      "connectFromField": "n", "connectToField": "g", "maxDepth": 3, "depthField": "d"}},
      {"$unwind": "$r"}, {"$project": {"r._id": 1, "r.d": 1}})";
  Queries queries(GENERATE(false, true));
  queries.load("c", make_documents(120, 8));
  queries.load("f", make_documents(300, 9));
  const Lines hashed = sorted(queries.aggregate(search));
  CHECK(hashed.size() > 1000);
  queries.command(R"({"createIndexes": "f", "indexes": [{"key": {"g": 1}, "name": "g"}]})");
  CHECK((sorted(queries.aggregate(search)) == hashed));
  queries.set({.budget_bytes = 30'000});
  CHECK((sorted(queries.aggregate(search)) == hashed));
  queries.set({.budget_bytes = 1024});
  CHECK(thrown_code([&] { queries.aggregate(search); }) == ErrorCode{40099});
}

}  // namespace
}  // namespace ostraca::test
