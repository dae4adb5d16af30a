#include <catch2/catch_test_macros.hpp>
#include <string>
#include <vector>

#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/workload.h"
#include "proto/json.h"

namespace ostraca::deploy::advise {
namespace {

using Texts = std::vector<std::string>;

// The collection "c" of the database "d".
struct Facts {
  Facts() {
    collection.documents = 10'000;
    collection.sample.add(parse_json(R"({"_id": 1, "a": 1, "b": 1, "x": [1], "y": [{"z": 1}]})"));
    add_index(R"({"name": "_id_", "key": {"_id": 1}})");
  }

  void add_index(const char* spec) { collection.indexes.push_back({parse_json(spec)}); }

  // As a scan of the whole collection that returned one document.
  void profile(const std::string& command, const std::string& more = "") {
    add_profile_entry(database, parse_json(R"({"ns": "d.c", "planSummary": "COLLSCAN",
        "docsExamined": 10000, "nreturned": 1, "hasSortStage": true, "command": )" +
                                           command + more + "}"));
  }

  // Without the collection's handle and line breaks.
  Texts commands(std::string_view rule = {}) {
    Texts texts;
    for (const Finding& finding : advise(database, gaps)) {
      if (!rule.empty() && finding.rule != rule) continue;
      for (std::string command : finding.commands) {
        const std::string handle = collection_handle("d", "c") + '.';
        if (command.starts_with(handle)) command.erase(0, handle.size());
        std::erase_if(command, [](char c) { return c == ' ' || c == '\n'; });
        for (const char* end : {",}", ",]"}) {
          while (command.find(end) != std::string::npos) command.erase(command.find(end), 1);
        }
        texts.push_back(command);
      }
    }
    return texts;
  }

  Database database{.name = "d", .is_ostraca = true};
  Collection& collection = database.collections.emplace("c", Collection{"c"}).first->second;
  std::vector<Gap> gaps;
};

Texts indexes_for(const std::string& fields, const char* existing = nullptr) {
  Facts facts;
  if (existing != nullptr) facts.add_index(existing);
  facts.profile(R"({"find": "c", )" + fields + "}");
  return facts.commands();
}

TEST_CASE("an index has equalities, then the sort, then ranges") {
  CHECK(indexes_for(
            R"("filter": {"r": {"$gt": 1}, "$and": [{"e": 1}]}, "sort": {"e": 1, "s": -1})") ==
        Texts{"createIndex({e:1,s:-1,r:1});"});
  CHECK(indexes_for(R"("filter": {"r": {"$lt": 1}, "i": {"$in": [1, 2]}})") ==
        Texts{"createIndex({i:1,r:1});"});
  CHECK(indexes_for(R"("filter": {"i": {"$in": [1, 2]}}, "sort": {"s": 1})") ==
        Texts{"createIndex({s:1,i:1});"});
  CHECK(indexes_for(R"("filter": {"$or": [{"a": 1}, {"b": 1}]})") ==
        Texts{"createIndex({a:1});", "createIndex({b:1});"});
  CHECK(indexes_for(R"("filter": {"y": {"$elemMatch": {"z": 1}}, "x": 1})") ==
        Texts{R"(createIndex({"y.z":1});)"});
}

TEST_CASE("no index is proposed where none would help") {
  for (const char* fields :
       {R"("filter": {"a": {"$ne": 1}})",
        R"("filter": {"$or": [{"a": 1}, {"b": {"$exists": false}}]})",
        R"("filter": {"a": 1}, "hint": {"$natural": 1})", R"("sort": {"$natural": -1})",
        R"("sort": {"x": 1})", R"("filter": {"_id": 1, "a": 1})",
        R"("filter": {"a": 1, "$text": {"$search": "w"}})",
        R"("filter": {"a": {"$regularExpression": {"pattern": "b", "options": ""}}})",
        R"("filter": {"a": 1}, "comment": "ostraca advise")"}) {
    CAPTURE(fields);
    CHECK(indexes_for(fields).empty());
  }
}

TEST_CASE("an index that exists is taken into account") {
  const std::string query = R"("filter": {"a": 1, "b": 1}, "sort": {"s": 1, "t": -1})";
  CHECK(indexes_for(query, R"({"name": "i", "key": {"b": -1, "a": 1, "s": -1, "t": 1, "u": 1}})")
            .empty());
  CHECK(indexes_for(query, R"({"name": "i", "key": {"a": 1, "b": 1, "s": 1, "t": 1}})").size() ==
        1);
  CHECK(indexes_for(R"("filter": {"a": 1})", R"({"name": "i", "key": {"a": 1}, "hidden": true})") ==
        Texts{R"(unhideIndex("i");)"});
  CHECK(
      indexes_for(R"("filter": {"a": 1})", R"({"name": "a_1", "key": {"a": 1}, "sparse": true})") ==
      Texts{R"(createIndex({a:1},{name:"a_1_"});)"});
}

TEST_CASE_METHOD(Facts, "one index serves the requests that need its prefixes") {
  profile(R"({"q": {"a": 1}, "u": {"$set": {"n": 1}}})");
  profile(R"({"delete": "c", "deletes": [{"q": {"a": 2, "b": {"$gt": 1}}, "limit": 0}]})");
  profile(R"({"count": "c", "query": {"z": 1}})", R"(, "errCode": 13388)");
  CHECK(commands() == Texts{"createIndex({a:1,b:1});"});
}

TEST_CASE("an index is redundant only if another does all that it does") {
  const auto drops = [](const char* shorter, const char* longer) {
    Facts facts;
    facts.add_index(shorter);
    facts.add_index(longer);
    return !facts.commands("redundant-index").empty();
  };
  const char* plain = R"({"name": "s", "key": {"a": 1, "b": -1}})";
  const char* longer = R"({"name": "l", "key": {"a": -1, "b": 1, "c": 1}})";
  CHECK(drops(plain, longer));
  CHECK_FALSE(drops(R"({"name": "s", "key": {"a": 1, "b": 1}})", longer));
  CHECK_FALSE(drops(R"({"name": "s", "key": {"a": 1}, "unique": true})", longer));
  CHECK_FALSE(drops(R"({"name": "s", "key": {"a": 1}, "expireAfterSeconds": 0})", longer));
  CHECK_FALSE(drops(R"({"name": "s", "key": {"a": 1}, "collation": {"locale": "fr"}})", longer));
  CHECK_FALSE(drops(plain, R"({"name": "l", "key": {"a": 1, "b": -1, "c": 1}, "sparse": true})"));
  CHECK_FALSE(drops(plain, R"({"name": "l", "key": {"a": 1, "b": -1, "c": "2dsphere"}})"));
}

TEST_CASE_METHOD(Facts, "an index is unused only after it has had its chance") {
  add_index(R"({"name": "i", "key": {"a": 1, "b": 1}})");
  collection.indexes.back().usage = Index::Usage{0, Date{0}};
  database.now = Date{60'000};
  CHECK(commands().empty());
  CHECK(gaps.size() == 1);

  database.now = Date{100'000'000};
  CHECK(commands() == Texts{R"(hideIndex("i");)"});

  // It takes over from this one, so it must stay.
  add_index(R"({"name": "prefix", "key": {"a": 1}})");
  collection.indexes.back().usage = Index::Usage{5, Date{0}};
  CHECK(commands() == Texts{R"(dropIndex("prefix");)"});
}

TEST_CASE_METHOD(Facts, "an index that a search cannot do without is never called unused") {
  add_index(R"({"name": "words", "key": {"_fts": "text", "_ftsx": 1}})");
  collection.indexes.back().usage = Index::Usage{0, Date{0}};
  add_index(R"({"name": "places", "key": {"a": 1, "at": "2dsphere"}})");
  collection.indexes.back().usage = Index::Usage{0, Date{0}};
  database.now = Date{100'000'000};
  CHECK(commands().empty());
}

Texts summaries_for(const std::string& field, bool is_ostraca) {
  Facts facts;
  facts.database.is_ostraca = is_ostraca;
  for (const char* bound : {"1", "2", "3"}) {
    facts.profile(R"({"aggregate": "c", "pipeline": [{"$match": {")" + field + R"(": {"$gt": )" +
                  bound + R"(}}}, {"$sortByCount": "$a"}]})");
  }
  return facts.commands("repeated-group");
}

TEST_CASE("a changing range moves behind the groups only if it is on their key") {
  const std::string reading =
      R"(db.getSiblingDB("d").getCollection("c_summary").aggregate([{$match:{_id:{$gt:1}}},{$sort:{count:-1}}]);)";
  CHECK(summaries_for("a", true) ==
        Texts{R"(db.getSiblingDB("d").createCollection("c_summary",{viewOn:"c",)"
              R"(pipeline:[{$group:{_id:"$a",count:{$sum:1}}}],materialized:true});)",
              reading});
  CHECK(summaries_for("a", false) ==
        Texts{R"(aggregate([{$group:{_id:"$a",count:{$sum:1}}},)"
              R"({$merge:{into:"c_summary",whenMatched:"replace"}}]);)",
              reading});
  CHECK(summaries_for("b", true).empty());
}

TEST_CASE_METHOD(Facts, "a shard's entry is a share of one run") {
  const char* command = R"({"aggregate": "c", "pipeline": [{"$group": {"_id": "$a"}}]})";
  for (int entry = 0; entry < 4; ++entry) profile(command, R"(, "nShards": 2)");
  CHECK(commands().empty());
  for (int entry = 0; entry < 2; ++entry) profile(command, R"(, "nShards": 2)");
  CHECK(commands().size() == 2);
}

TEST_CASE_METHOD(Facts, "a unique index keeps the shard key from being changed") {
  collection.sharding = {parse_json(R"({"a": 1})"), 2,
                         parse_json(R"({"numDocsSampled": 1000, "numDistinctValues": 3})")};
  CHECK(commands().back().starts_with("db.adminCommand({refineCollectionShardKey"));
  add_index(R"({"name": "u", "key": {"a": 1, "b": 1}, "unique": true})");
  CHECK(commands() == Texts{R"(db.adminCommand({analyzeShardKey:"d.c",key:{a:1,_id:"hashed"}});)"});
}

TEST_CASE("literals keep types and order, and show no control character") {
  CHECK(literal(parse_json(R"({"b": 1.0, "2": {"$numberLong": "3"}})")) ==
        R"(new Map([["b", Double(1)], ["2", Long("3")]]))");
  CHECK(literal(parse_json(R"({"__proto__": [], "a.b": {}})")) ==
        R"({ ["__proto__"]: [], "a.b": {} })");
  CHECK(quote("\"\\\n<\x1b\xc2\x9b\xff\xc3\xa9\xf3\xa0\x80\x81") ==
        "\"\\\"\\\\\\n\\u003c\\u001b\\u009b\\ufffd\xc3\xa9\\udb40\\udc01\"");
}

}  // namespace
}  // namespace ostraca::deploy::advise
