#include <catch2/generators/catch_generators.hpp>
#include <deque>
#include <filesystem>

#include "tests/cluster/knobs.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr int kMegabyte = 1 << 20;

bool answers(const RawConnection& connection) {
  connection.send(command_message("admin", Document{{"ping", 1}}));
  return connection.try_receive().has_value();
}

// Connects until the server hangs up, and keeps the others open.
void fill(const Server& server, std::deque<RawConnection>& connections) {
  while (answers(connections.emplace_back(server))) REQUIRE(connections.size() < 1000);
  connections.pop_back();
}

TEST_CASE("past --maxConns clients are turned away and members are not", "[limits]") {
  ReplicaSet set({.flags = {"--maxConns", "20"}});
  Server& primary = set.primary();
  Server& secondary = set.secondary();
  Client client = primary.client();
  client.admin(Document{{"ping", 1}});
  secondary.stop();
  std::deque<RawConnection> crowd;
  fill(primary, crowd);
  CHECK(crowd.size() < 20);
  CHECK(status_number(client, "connections.rejected") > 0);

  // Only a copy of its data, on a new connection to the primary, can bring this member back.
  std::filesystem::remove_all(secondary.data_folder());
  secondary.start();
  poll_until("every member to have a write", [&] {
    fill(primary, crowd);
    const Document concern{{"w", 3}, {"wtimeout", 200}};
    client.collection("limits", kCollection).insert_one({}, Document{{"writeConcern", concern}});
    return true;
  });
  crowd.clear();
  poll_until("room for a client", [&] { return answers(RawConnection(primary)); });
}

TEST_CASE("clients cannot take the descriptors that the store needs", "[limits]") {
  Programs programs = Programs::ostraca();
  programs.shard.insert(programs.shard.begin(),
                        {"/bin/sh", "-c", R"(ulimit -n 400; exec "$0" "$@")"});
  Single single(programs);
  Client client = single.server().client();
  client.admin(Document{{"ping", 1}});
  std::deque<RawConnection> crowd;
  fill(single.server(), crowd);
  CHECK(crowd.size() > 150);
  for (int silent = 0; silent < 300; ++silent) crowd.emplace_back(single.server());

  Collection collection = client.collection("limits", kCollection);
  insert_range(collection, 0, 1000, Document{{"text", std::string(1000, 'x')}});
  client.run("limits", Document{{"compact", kCollection}, {"force", true}});
  CHECK(collection.count() == 1000);
}

TEST_CASE("cursors and sessions are refused past their limits, until some end", "[limits]") {
  Cluster cluster({.shards = 1});
  Server& server = GENERATE(true, false) ? cluster.router() : cluster.shard(0).primary();
  Client client = cluster.router().client();
  Collection collection = client.collection("limits", kCollection);
  insert_range(collection, 0, 3);
  const RawConnection raw(server);
  const auto find = [&raw](DocumentView more) {
    return raw.run("limits", with_fields(Document{{"find", kCollection}}, more));
  };

  set_parameter(server, "maxOpenCursors", 1);
  const Document opened = find(Document{{"batchSize", 1}});
  CHECK(reply_code(find(Document{{"batchSize", 1}})) == ErrorCode::kOperationFailed);
  CHECK(reply_code(find({})) == ErrorCode::kOk);
  raw.run("limits", Document{{"killCursors", kCollection},
                             {"cursors", Array{opened["cursor"].as_document()["id"]}}});
  CHECK(reply_code(find(Document{{"batchSize", 1}})) == ErrorCode::kOk);

  const Document first{{"id", Uuid::generate()}};
  const Document second{{"id", Uuid::generate()}};
  find(Document{{"lsid", first}});
  const Document status = raw.run("admin", Document{{"serverStatus", 1}});
  const Value listed = status["logicalSessionRecordCache"].as_document()["activeSessionsCount"];
  raw.run("admin", Document{{"setParameter", 1}, {"maxSessions", listed}});
  CHECK(reply_code(find(Document{{"lsid", second}})) == ErrorCode::kTooManyLogicalSessions);
  CHECK(reply_code(find(Document{{"lsid", first}})) == ErrorCode::kOk);
  CHECK(reply_code(raw.run("admin", Document{{"endSessions", Array{first}}, {"lsid", second}})) ==
        ErrorCode::kOk);
  CHECK(reply_code(find(Document{{"lsid", second}})) == ErrorCode::kOk);
}

TEST_CASE("a cursor that pauses after each batch keeps its place and its time", "[limits]") {
  constexpr int kDocuments = 300;
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, kDocuments);
  collection.update_many(
      {}, parse_json(R"([{"$set": {"a": ["$_id", 1000], "b": {"$mod": ["$_id", 7]}}}])"));
  client.run(database, parse_json(R"({"createIndexes": "c", "indexes": [
      {"key": {"a": 1}, "name": "a"}, {"key": {"b": 1, "_id": 1}, "name": "b"}]})"));
  const Document query = parse_json(
      GENERATE("{}", R"({"sort": {"$natural": -1}})", R"({"sort": {"_id": 1}, "limit": 200})",
               R"({"sort": {"_id": -1}})", R"({"filter": {"a": {"$gte": 0}}, "hint": "a"})",
               R"({"filter": {"b": {"$in": [1, 5]}}, "sort": {"b": -1}, "projection": {"b": 1}})",
               R"({"filter": {"b": {"$in": [1, 5]}}, "sort": {"_id": 1}, "hint": "b"})",
               R"({"filter": {"$or": [{"a": {"$lt": 50}}, {"b": 3}]}})"));
  const std::vector<Document> expected = client.drain(
      database, with_fields(Document{{"find", kCollection}, {"batchSize", kDocuments + 1}}, query));
  REQUIRE(expected.size() > 50);

  Session session = client.start_session();
  std::string rows;
  Document command = with_fields(Document{{"find", kCollection}}, query);
  for (std::int64_t id = 1; id != 0; command = {{"getMore", id}, {"collection", kCollection}}) {
    const Document reply = client.run(database, with_fields(command, Document{{"batchSize", 7}}),
                                      ReadPreference::kPrimary, session.options());
    for (const Element& row : batch_of(reply)) rows += to_json(row.value.as_document());
    id = reply["cursor"].as_document()["id"].to_long();
    collection.delete_many({});
  }
  std::string at_once;
  for (const Document& row : expected) at_once += to_json(row);
  CHECK(rows == at_once);
}

TEST_CASE("a getMore gives 2 MB, or up to 16 MB if it names a size", "[limits]") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  for (int id = 0; id < 20; ++id) {
    collection.insert_one(Document{{"_id", id}, {"pad", std::string(1'000'000, 'x')}});
  }
  Session session = client.start_session();
  const auto run = [&](const Document& command) {
    return client.run(database, command, ReadPreference::kPrimary, session.options());
  };
  const Document first = run({{"find", kCollection}, {"batchSize", 0}});
  const Document more{{"getMore", first["cursor"].as_document()["id"].to_long()},
                      {"collection", kCollection}};
  CHECK(batch_of(run(more)).count() == 2);
  CHECK(batch_of(run(with_fields(more, Document{{"batchSize", 100}}))).count() == 16);
}

TEST_CASE("open transactions are bounded in number and in memory", "[limits]") {
  Single single;
  Client client = single.client();
  Collection collection = client.collection("limits", kCollection);
  collection.insert_one({});
  set_parameter(single.server(), "maxOpenTransactions", 2);
  set_parameter(single.server(), "allTransactionsMemoryBytes", 5 * kMegabyte);
  const auto begin_with = [&](Session& session, std::size_t bytes) {
    session.start_transaction();
    try {
      collection.insert_one(Document{{"text", std::string(bytes, 'x')}}, session.options());
      return ErrorCode::kOk;
    } catch (const Error& error) {
      CHECK(has_error_label(error, "TransientTransactionError") ==
            (error.code() == ErrorCode::kWriteConflict));
      session.abort_transaction();
      return error.code();
    }
  };
  Session first = client.start_session();
  Session second = client.start_session();
  Session third = client.start_session();
  REQUIRE(begin_with(first, 3 * kMegabyte) == ErrorCode::kOk);
  CHECK(begin_with(second, 3 * kMegabyte) == ErrorCode::kWriteConflict);
  REQUIRE(begin_with(second, 1) == ErrorCode::kOk);
  CHECK(begin_with(third, 1) == ErrorCode::kTooManyLogicalSessions);
  first.commit_transaction();
  REQUIRE(begin_with(third, 3 * kMegabyte) == ErrorCode::kOk);
  second.abort_transaction();
  third.commit_transaction();
  CHECK(collection.count() == 3);
  CHECK(status_number(client, "memoryLimits.transactions.bytes") == 0);
}

std::string nest(std::string_view before, std::string_view core, std::string_view after,
                 int depth) {
  std::string text;
  for (int level = 0; level < depth; ++level) text += before;
  text += core;
  for (int level = 0; level < depth; ++level) text += after;
  return text;
}

TEST_CASE("the deepest and longest pipelines run, and one step more is refused", "[limits]") {
  const bool routed = GENERATE(false, true);
  Client client = routed ? shared_cluster().client() : shared_single().client();
  const std::string database = new_database();
  if (routed) shard_at_zero(client, database);
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, -1, 1, Document{{"a", 1}});
  const auto run = [&](const std::string& stages) {
    const Document command =
        parse_json(R"({"aggregate": "c", "cursor": {}, "pipeline": [)" + stages + "]}");
    return reply_code(client.try_run(database, command));
  };

  const auto lookups = [](int depth) {
    return nest(R"({"$lookup": {"from": "c", "as": "x", "pipeline": [)", R"({"$limit": 1})",
                R"(]}}, {"$limit": 1})", depth);
  };
  CHECK(run(R"({"$match": {"_id": 0}}, )" + nest(R"({"$unionWith": {"coll": "c", "pipeline": [)",
                                                 "", "]}}", 20)) == ErrorCode::kOk);
  CHECK(run(lookups(21)) == ErrorCode{232});
  CHECK(run(nest(R"({"$skip": 0}, )", R"({"$skip": 0})", "", 999)) == ErrorCode::kOk);
  CHECK(run(nest(R"({"$skip": 0}, )", R"({"$skip": 0})", "", 1000)) == ErrorCode{7749501});

  const RawConnection raw(routed ? shared_cluster().router() : shared_single().server());
  const auto find_nested = [&](int depth) {
    Document expression{{"$abs", "$a"}};
    for (int level = 1; level < depth; ++level) expression = Document{{"$abs", expression}};
    const Document filter{{"$expr", expression}};
    return raw.run(database, Document{{"find", kCollection}, {"filter", filter}});
  };
  CHECK(batch_of(find_nested(190)).count() == 2);
  CHECK(reply_code(find_nested(200)) == ErrorCode::kOverflow);
  CHECK(reply_code(find_nested(10'000)) == ErrorCode::kOverflow);
}

// Four megabytes of documents that differ, and a node whose queries may hold less.
struct TightMemory {
  static constexpr int kDocuments = 4000;

  TightMemory() {
    std::vector<Document> documents;
    for (int id = 0; id < kDocuments; ++id) {
      documents.push_back({{"_id", id},
                           {"next", id + 1},
                           {"word", "common"},
                           {"text", fmt::format("{:x>1000}", kDocuments - id)}});
    }
    collection.insert_many(documents);
  }

  Document aggregate(const std::string& stages, const std::string& more = "") {
    return client.try_run(
        "limits", parse_json(fmt::format(
                      R"({{"aggregate": "c", "pipeline": [{}], "cursor": {{"batchSize": 1}}{}}})",
                      stages, more)));
  }

  std::int64_t held_bytes() { return status_number(client, "memoryLimits.queries.bytes"); }

  Single single;
  Client client = single.server().client();
  Collection collection = client.collection("limits", kCollection);
};

TEST_CASE_METHOD(TightMemory, "past a query's or a node's memory, stages spill or fail",
                 "[limits]") {
  const std::string group =
      R"({"$group": {"_id": "$text", "ids": {"$push": "$_id"}}}, {"$count": "n"})";
  const std::string join =
      R"({"$lookup": {"from": "c", "localField": "_id", "foreignField": "next", "as": "x"}}, {"$match": {"x": {"$ne": []}}}, {"$count": "n"})";
  const std::string unspillable[] = {
      R"({"$group": {"_id": null, "all": {"$push": "$text"}}})", R"({"$facet": {"all": []}})",
      R"({"$setWindowFields": {"output": {"all": {"$addToSet": "$text"}}}}, {"$limit": 1})",
      R"({"$limit": 1}, {"$graphLookup": {"from": "c", "startWith": 0, "connectFromField": "next", "connectToField": "_id", "as": "x"}})"};
  const Document distinct{{"distinct", kCollection}, {"key", "text"}};
  for (const std::string& stages : unspillable)
    CHECK(reply_code(aggregate(stages)) == ErrorCode::kOk);

  set_parameter(single.server(), GENERATE("queryMemoryBytes", "allQueriesMemoryBytes"),
                3 * kMegabyte);
  const auto count = [](DocumentView reply) {
    require_ok(reply);
    return batch_of(reply).front().value.as_document()["n"].to_long();
  };
  CHECK(
      count(aggregate(
          R"({"$sort": {"text": 1}}, {"$skip": 1}, {"$match": {"text": {"$gt": ""}}}, {"$count": "n"})")) ==
      kDocuments - 1);
  CHECK(count(aggregate(group)) == kDocuments);
  CHECK(count(aggregate(join)) == kDocuments - 1);
  CHECK(reply_code(aggregate(group, R"(, "allowDiskUse": false)")) ==
        ErrorCode::kExceededMemoryLimit);
  CHECK(reply_code(client.try_run("limits", distinct)) == ErrorCode::kExceededMemoryLimit);
  for (const std::string& stages : unspillable) {
    INFO(stages);
    const ErrorCode code = reply_code(aggregate(stages));
    CHECK((code == ErrorCode::kExceededMemoryLimit || code == ErrorCode{40099}));
  }
  CHECK(held_bytes() == 0);
}

TEST_CASE_METHOD(TightMemory, "what an idle cursor holds counts until it is closed", "[limits]") {
  set_parameter(single.server(), "allQueriesMemoryBytes", 8 * kMegabyte);
  const std::string sort = R"({"$sort": {"text": 1}})";
  const std::string in_memory = R"(, "allowDiskUse": false)";
  const Document opened = aggregate(sort, in_memory);
  CHECK(held_bytes() > 4 * kMegabyte);
  CHECK(reply_code(aggregate(sort, in_memory)) == ErrorCode::kExceededMemoryLimit);
  CHECK(collection.find({}, Document{{"sort", Document{{"text", 1}}}}).size() == kDocuments);
  client.run("limits", Document{{"killCursors", kCollection},
                                {"cursors", Array{opened["cursor"].as_document()["id"]}}});
  CHECK(held_bytes() == 0);
}

TEST_CASE_METHOD(TightMemory, "a text search counts its candidates", "[limits]") {
  const Document index{{"name", "words"}, {"key", Document{{"word", "text"}}}};
  client.run("limits", Document{{"createIndexes", kCollection}, {"indexes", Array{index}}});
  const std::string search = R"({"$match": {"$text": {"$search": "common"}}}, {"$count": "n"})";
  CHECK(reply_code(aggregate(search)) == ErrorCode::kOk);
  set_parameter(single.server(), "queryMemoryBytes", 1);
  CHECK(reply_code(aggregate(search)) == ErrorCode::kExceededMemoryLimit);
}

}  // namespace
}  // namespace ostraca::test
