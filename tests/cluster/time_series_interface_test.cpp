// Time series as the tools dump them, as targets of $out and $merge, and their shard keys.
#include <thread>

#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

const Document kSeries{{"timeField", "t"}, {"metaField", "m"}};

void create_series(Client& client, const std::string& database, const char* name = kCollection) {
  client.run(database, Document{{"create", name}, {"timeseries", kSeries}});
}

Document reading(int id, Value meta) {
  return {{"_id", id}, {"t", Date{std::int64_t{1000} * id}}, {"v", id / 10.0}, {"m", meta}};
}

void insert_readings(Collection collection, int count) {
  std::vector<Document> readings;
  for (int id = 0; id < count; ++id) readings.push_back(reading(id, Document{{"s", id % 7 - 3}}));
  collection.insert_many(readings, Document{{"ordered", false}});
}

std::string contents(Collection collection) {
  std::string bytes;
  collection.find_each({}, Document{{"sort", Document{{"_id", 1}}}},
                       [&bytes](DocumentView row) { bytes += row.bytes(); });
  return bytes;
}

ErrorCode run_stage(Client& client, const std::string& database, DocumentView stage) {
  return reply_code(client.try_run(
      database,
      Document{{"aggregate", "source"}, {"pipeline", Array{stage}}, {"cursor", Document{}}}));
}

ErrorCode change_key(Client& router, const char* command, const std::string& ns, const char* key,
                     DocumentView more = {}) {
  return reply_code(router.try_run(
      "admin", with_fields(Document{{command, ns}, {"key", parse_json(key)}}, more)));
}

// The commands are those of mongodump and mongorestore.
void check_dump_and_restore(Client& client, const std::string& database) {
  insert_readings(client.collection(database, kCollection), 12'000);
  const std::vector<Document> buckets = client.collection(database, "system.buckets.c").find();
  CHECK(buckets.size() < 100);

  Builder documents;
  for (const Document& bucket : buckets) documents.push(bucket);
  const Document insert{{"insert", "system.buckets.copy"},
                        {"documents", documents.finish_array()},
                        {"txnNumber", std::int64_t{1000}}};
  const Session session = client.start_session();
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Document reply =
        client.run(database, insert, ReadPreference::kPrimary, session.options());
    CHECK(reply["n"].to_long() == std::ssize(buckets));
  }
  CHECK((contents(client.collection(database, "copy")) ==
         contents(client.collection(database, kCollection))));
}

TEST_CASE("only a command's own subject may name the buckets of a time series") {
  Client client = shared_single().client();
  const std::string database = new_database();
  create_series(client, database);
  for (const char* command :
       {R"({"aggregate": "c", "pipeline": [{"$unionWith": "system.buckets.c"}], "cursor": {}})",
        R"({"aggregate": "system.buckets.c", "cursor": {}, "pipeline": [
                 {"$lookup": {"from": "system.buckets.c", "pipeline": [], "as": "all"}}]})",
        R"({"create": "v", "viewOn": "system.buckets.c"})"}) {
    CAPTURE(command);
    CHECK(reply_code(client.try_run(database, parse_json(command))) ==
          ErrorCode::kCommandNotSupported);
  }
  client.run(database, parse_json(R"({"aggregate": "system.buckets.c", "cursor": {},
                                      "pipeline": [{"$facet": {"n": [{"$count": "n"}]}}]})"));
}

}  // namespace

TEST_CASE("a time series is dumped and restored as buckets, once even if that is retried") {
  Client client = shared_single().client();
  const std::string database = new_database();
  create_series(client, database);
  create_series(client, database, "copy");
  check_dump_and_restore(client, database);

  const Document compressed = parse_json(R"({"control": {"version": 2}, "data": {}})");
  const Document good = client.collection(database, "system.buckets.c").find_one().value();
  for (const bool ordered : {true, false}) {
    const Document reply =
        client.run(database, Document{{"insert", "system.buckets.copy"},
                                      {"documents", Array{good, compressed, good}},
                                      {"ordered", ordered}});
    CHECK(reply_code(reply) == ErrorCode::kCommandNotSupported);
    CHECK(reply["n"].to_long() == (ordered ? 1 : 2));
  }
  CHECK(thrown_code([&] { client.collection(database, "system.buckets.c").delete_many({}); }) ==
        ErrorCode::kIllegalOperation);
}

TEST_CASE("a sharded time series is dumped and restored through a router") {
  Client router = shared_cluster().client();
  const std::string database = new_database();
  for (const char* name : {".c", ".copy"}) {
    REQUIRE(change_key(router, "shardCollection", database + name, R"({"m.s": "hashed"})",
                       Document{{"timeseries", kSeries}}) == ErrorCode::kOk);
  }
  check_dump_and_restore(router, database);
  const Document stats = router.run(database, Document{{"collStats", kCollection}});
  CHECK(stats["timeseries"].as_document()["measurementCount"].to_long() == 12'000);
  CHECK(stats["timeseries"].as_document()["seriesCount"].to_long() == 7);
}

TEST_CASE("a time series is sharded by meta fields and, last, a range of time") {
  Client router = shared_cluster().client();
  const std::string database = new_database();
  const std::string ns = database + ".c";
  const Document series{{"timeseries", kSeries}};
  CHECK(change_key(router, "shardCollection", ns, R"({"_id": 1})", series) == ErrorCode{5914001});
  CHECK(change_key(router, "shardCollection", ns, R"({"t": 1, "m": 1})", series) ==
        ErrorCode{5914000});
  CHECK(change_key(router, "shardCollection", ns, R"({"t": "hashed"})", series) ==
        ErrorCode{880031});
  CHECK(router.drain(database, Document{{"listCollections", 1}}).empty());

  create_series(router, database);
  const Document other{{"timeseries", Document{{"timeField", "t"}}}};
  CHECK(change_key(router, "shardCollection", ns, R"({"t": 1})", other) ==
        ErrorCode::kInvalidOptions);
  REQUIRE(change_key(router, "shardCollection", ns, R"({"m": 1})") == ErrorCode::kOk);
  Collection collection = router.collection(database, kCollection);
  insert_readings(collection, 500);
  const std::string before = contents(collection);

  for (const char* command : {"refineCollectionShardKey", "reshardCollection"}) {
    CHECK(change_key(router, command, ns, R"({"m": 1, "v": 1})") == ErrorCode{5914001});
  }
  CHECK(change_key(router, "refineCollectionShardKey", ns, R"({"m": 1, "t": 1})") ==
        ErrorCode::kOk);
  CHECK(change_key(router, "reshardCollection", ns, R"({"m.s": "hashed", "t": 1})") ==
        ErrorCode::kOk);
  CHECK((contents(collection) == before));
  CHECK(router.drain(database, Document{{"listIndexes", kCollection}}).size() == 2);
}

TEST_CASE("$out makes a time series, and replaces only one with the same options") {
  Client router = shared_cluster().client();
  const std::string database = new_database();
  insert_readings(router.collection(database, "source"), 100);
  const auto out = [&](const char* target, DocumentView options) {
    const Document spec{{"db", database}, {"coll", target}, {"timeseries", options}};
    return run_stage(router, database, Document{{"$out", spec}});
  };
  CHECK(out(kCollection, kSeries) == ErrorCode::kOk);
  CHECK(out(kCollection, kSeries) == ErrorCode::kOk);
  CHECK(out(kCollection, Document{{"timeField", "t"}}) == ErrorCode{7406103});
  CHECK(out("source", kSeries) == ErrorCode{7268700});
  CHECK((contents(router.collection(database, kCollection)) ==
         contents(router.collection(database, "source"))));
  const auto indexes = router.drain(database, Document{{"listIndexes", kCollection}});
  REQUIRE(indexes.size() == 1);
  CHECK(indexes.front()["name"].identical("m_1_t_1"));
}

TEST_CASE("$merge matches the measurements of a time series by any fields") {
  Client client = shared_single().client();
  const std::string database = new_database();
  create_series(client, database);
  Collection source = client.collection(database, "source");
  Collection target = client.collection(database, kCollection);
  insert_readings(source, 50);
  const auto merge = [&](DocumentView options) {
    return run_stage(client, database,
                     Document{{"$merge", with_fields(Document{{"into", kCollection}}, options)}});
  };
  const Document never_matching{{"whenMatched", "fail"}};
  CHECK(merge(never_matching) == ErrorCode::kOk);
  CHECK(merge(never_matching) == ErrorCode::kDuplicateKey);
  for (const Document& options : {Document{}, Document{{"on", Array{"m.s", "t"}}}}) {
    source.update_many({}, Document{{"$inc", Document{{"v", 1}}}});
    CHECK(merge(options) == ErrorCode::kOk);
    CHECK((contents(target) == contents(source)));
  }
}

TEST_CASE("a TTL index of a time series expires the series that its filter picks") {
  Client client = shared_single().client();
  const std::string database = new_database();
  create_series(client, database);
  Collection collection = client.collection(database, kCollection);
  insert_readings(collection, 70);
  client.run(database,
             parse_json(R"({"createIndexes": "c", "indexes": [{"key": {"t": 1}, "name": "ttl",
      "expireAfterSeconds": 60, "partialFilterExpression": {"m.s": {"$gt": 0}}}]})"));
  const auto deadline = Clock::now() + std::chrono::seconds(15 * kSlowdown);
  while (collection.count() > 40 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  CHECK(collection.count() == 40);
  CHECK(collection.count(parse_json(R"({"m.s": {"$gt": 0}})")) == 0);
}

}  // namespace ostraca::test
