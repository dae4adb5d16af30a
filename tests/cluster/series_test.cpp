// The storage of time-series collections: any history leaves one answering as a plain twin does.
#include <algorithm>
#include <atomic>
#include <catch2/generators/catch_generators_range.hpp>
#include <future>
#include <thread>

#include "proto/json.h"
#include "tests/cluster/change_stream.h"
#include "tests/cluster/seeds.h"
#include "tests/cluster/series_twin.h"

namespace ostraca::test {
namespace {

constexpr std::chrono::seconds kPatience{15 * kSlowdown};

void live(SeriesTwin& twin, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    twin.insert();
    twin.below(5) == 0 ? twin.write_in_transaction() : twin.write();
    if (twin.below(4) == 0) twin.seal();
    for (int query = 0; query < 4; ++query) twin.compare_query();
  }
  twin.compare_everything();
}

Collection create_series(Client& client, const std::string& database, const char* options = "{}") {
  const Document fields{{"timeField", "t"}, {"metaField", "m"}};
  client.run(database, with_fields(Document{{"create", kCollection}, {"timeseries", fields}},
                                   parse_json(options)));
  return client.collection(database, kCollection);
}

std::vector<Document> readings(int first, int count, int sensors) {
  std::vector<Document> rows;
  for (int id = first; id < first + count; ++id) {
    rows.push_back(
        {{"_id", id}, {"t", SeriesTwin::time_of(id / sensors)}, {"m", id % sensors}, {"v", id}});
  }
  return rows;
}

std::string megabytes(std::size_t count) {
  std::string text(count * 1'000'000, 'x');
  return text;
}

// The first field of that name, at any depth.
Value find_deep(DocumentView document, std::string_view wanted) {
  for (const auto& [name, value] : document) {
    if (name == wanted) return value;
    if (!value.is_document() && !value.is_array()) continue;
    if (const Value found = find_deep(value.as_document(), wanted); !found.is_missing())
      return found;
  }
  return {};
}

std::int64_t explained(Client& client, const std::string& database, const std::string& stages,
                       std::string_view count) {
  const Document command = parse_json(
      fmt::format(R"({{"aggregate": "{}", "pipeline": {}, "cursor": {{}}}})", kCollection, stages));
  const Document reply =
      client.run(database, Document{{"explain", command}, {"verbosity", "executionStats"}});
  INFO(to_json(reply));
  REQUIRE(find_deep(reply, count).is_number());
  return find_deep(reply, count).to_long();
}

bool eventually(FunctionRef<bool()> holds) {
  const auto deadline = Clock::now() + kPatience;
  while (!holds() && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return holds();
}

TEST_CASE("a time series answers as its plain twin through writes, seals and restarts") {
  Single& single = shared_single();
  Client client = single.client();
  for (int seed = 1; seed <= seeds(2); ++seed) {
    INFO("seed " << seed);
    SeriesTwin twin(client, seed);
    live(twin, 15);
    client.run(twin.database(), parse_json(R"({"createIndexes": "c", "indexes": [
        {"key": {"m.s": 1, "t": -1}, "name": "sensor"}, {"key": {"m.tags": 1}, "name": "tags"},
        {"key": {"v": 1}, "name": "value"}, {"key": {"m.$**": 1}, "name": "wildcard"},
        {"key": {"m.tags": -1}, "name": "sparse", "sparse": true},
        {"key": {"m.s": -1}, "name": "partial", "partialFilterExpression": {"n": {"$gt": 2}}}]})"));
    live(twin, 10);
    single.kill_all();
    single.start_all();
    twin.series().count();  // So that the driver has reconnected before it opens a cursor.
    twin.compare_everything();
    live(twin, 10);
  }
}

TEST_CASE("a sharded time series answers as its plain twin through moves and resharding") {
  const std::string uri = shared_cluster().uri();
  Client router(uri);
  const int seed = GENERATE(range(100, 100 + seeds(1)));
  CAPTURE(seed);
  SeriesTwin twin(router, seed);
  twin.keep_sensors();
  const std::string name = twin.database() + "." + kCollection;
  live(twin, 6);
  const Document key{{"m.s", 1}, {"t", 1}};
  router.run(twin.database(),
             Document{{"createIndexes", kCollection},
                      {"indexes", Array{Document{{"key", key}, {"name", "key"}}}}});
  router.admin(Document{{"shardCollection", name}, {"key", key}});
  // The first cut runs through a series, and so through a bucket.
  const Document cuts[] = {{{"m.s", 0}, {"t", SeriesTwin::time_of(20)}},
                           {{"m.s", 3}, {"t", Value::min_key()}}};
  for (const Document& cut : cuts) router.admin(Document{{"split", name}, {"middle", cut}});

  const auto live_during = [&](const Document& command) {
    std::future<Document> running =
        std::async(std::launch::async, [&] { return Client(uri).admin(command); });
    do {
      twin.insert();
      twin.write();
      twin.compare_query();
    } while (running.wait_for(Clock::duration()) != std::future_status::ready);
    running.get();
    live(twin, 2);
  };
  for (const char* to : {"shard0", "shard1", "shard0"}) {
    for (const Document& cut : cuts)
      live_during({{"moveRange", name}, {"min", cut}, {"toShard", to}});
  }
  live_during({{"reshardCollection", name}, {"key", Document{{"m.s", "hashed"}}}});
}

TEST_CASE("concurrent inserts, relabelling and sealing lose and repeat no measurement") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  const std::string uri = shared_single().uri();
  constexpr int kWriters = 3;
  constexpr int kBatches = 60;
  constexpr int kBatch = 40;
  std::atomic<int> next = 0;
  std::vector<std::future<void>> writers;
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.push_back(std::async(std::launch::async, [&, writer] {
      Client own(uri);
      Collection collection = own.collection(database, kCollection);
      Session session = own.start_session();
      for (int batch = 0; batch < kBatches; ++batch) {
        const bool in_transaction = writer == 0 && batch > 0;
        if (in_transaction) session.start_transaction();
        collection.insert_many(readings(next.fetch_add(kBatch), kBatch, 2), session.options());
        if (in_transaction) session.commit_transaction();
      }
    }));
  }
  for (std::future<void>& writer : writers) {
    while (writer.wait_for(Clock::duration()) != std::future_status::ready) {
      client.run(database, Document{{"compact", kCollection}});
    }
    writer.get();
  }
  const auto shift = [&] {
    Client own(uri);
    return own.collection(database, kCollection)
        .update_many({}, parse_json(R"({"$inc": {"m": 1}})"));
  };
  std::future<Document> other = std::async(std::launch::async, shift);
  constexpr std::int64_t kAll = std::int64_t{kWriters} * kBatches * kBatch;
  CHECK(shift()["modifiedCount"].to_long() == kAll);
  CHECK(other.get()["modifiedCount"].to_long() == kAll);
  std::int64_t expected = 0;
  for (const Document& row : series.find({}, parse_json(R"({"sort": {"_id": 1}})"))) {
    REQUIRE(row["m"].to_long() == expected % 2 + 2);
    REQUIRE(row["_id"].to_long() == expected++);
  }
  CHECK(expected == kAll);
}

TEST_CASE("late measurements are merged in the background, and queries read few buckets") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  constexpr int kBatches = 72;
  // Whenever sealing comes, it then leaves no tail that is too short for a summary.
  constexpr int kBatch = 128;
  for (int batch = 0; batch < kBatches; ++batch) {
    series.insert_many(readings(batch * 37 % kBatches * kBatch, kBatch, 2));
  }
  const auto count = [&](const std::string& stages, std::string_view name) {
    return explained(client, database, stages, name);
  };
  CHECK(eventually([&] { return count("[]", "bucketsExamined") <= 32; }));
  client.run(database, Document{{"compact", kCollection}});

  CHECK(count(R"([{"$match": {"v": {"$gt": 9214}}}])", "bucketsMatched") == 1);
  CHECK(count(R"([{"$match": {"v": {"$gt": 9214}}}])", "columnsDecoded") == 1);
  CHECK(count(R"([{"$group": {"_id": "$m", "a": {"$avg": "$v"}, "b": {"$max": "$v"},
                              "n": {"$count": {}}}}])",
              "columnsDecoded") == 0);
  CHECK(count(R"([{"$sort": {"t": -1}}, {"$limit": 5}])", "bucketsExamined") == 2);
  CHECK(count(R"([{"$sort": {"m": 1, "t": -1}}, {"$group": {"_id": "$m", "v": {"$first": "$v"}}}])",
              "bucketsExamined") == 2);
  CHECK(
      count(
          R"([{"$group": {"_id": "$m", "v": {"$bottom": {"sortBy": {"t": 1}, "output": "$v"}}}}])",
          "bucketsExamined") == 2);
}

TEST_CASE("a retried insert into a time series adds nothing twice") {
  Single& single = shared_single();
  Client client = single.client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  Builder documents;
  for (const Document& row : readings(0, 50, 3)) {
    documents.push(row["v"].to_long() == 20 ? Document{{"t", "no date"}} : row);
  }
  const Session session = client.start_session();
  const Document insert{{"insert", kCollection},
                        {"documents", documents.finish_array()},
                        {"ordered", false},
                        {"txnNumber", std::int64_t{1}}};
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (attempt == 2) {
      single.kill_all();
      single.start_all();
      series.count();
    }
    const Document reply =
        client.run(database, insert, ReadPreference::kPrimary, session.options());
    CHECK(reply["n"].to_long() == 49);
    CHECK(find_deep(reply, "index").to_long() == 20);
    CHECK(series.count() == 49);
  }
}

TEST_CASE("a meta value that cannot be indexed fails only its own measurement") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  client.run(database, parse_json(R"({"createIndexes": "c",
      "indexes": [{"key": {"m": "hashed"}, "name": "hashed"}]})"));
  Builder documents;
  for (const Document& row : readings(0, 30, 3)) {
    const bool is_bad = row["v"].to_long() == 13;
    documents.push(is_bad ? Document{{"t", row["t"]}, {"m", Array{1}}} : row);
  }
  const Document reply = client.run(
      database, Document{{"insert", kCollection}, {"documents", documents.finish_array()}});
  CHECK(find_deep(reply, "index").to_long() == 13);
  CHECK(series.count() == 13);
}

TEST_CASE("a measurement that is too large to write fails alone") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  // A new series' meta value is written four times.
  const std::string meta = megabytes(15);
  const Document small = readings(0, 1, 1).front();
  const Array documents{small, Document{{"t", small["t"]}, {"m", meta}}};
  const Document reply =
      client.run(database, Document{{"insert", kCollection}, {"documents", documents}});
  CHECK(find_deep(reply, "index").to_long() == 1);
  CHECK(series.count() == 1);
}

TEST_CASE("a measurement of any size is sealed") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  series.insert_many(readings(0, 1, 1));
  series.insert_one(with_fields(readings(1, 1, 1).front(), Document{{"large", megabytes(13)}}));
  client.run(database, Document{{"compact", kCollection}});
  const Document statistics = client.run(database, Document{{"collStats", kCollection}});
  CHECK(find_deep(statistics, "numActiveBuckets").identical(0));
}

TEST_CASE("a sort chooses among the measurements that have one _id") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  for (const int second : {1, 3, 2}) {
    series.insert_one(Document{{"_id", 7}, {"t", SeriesTwin::time_of(second)}, {"v", second}});
  }
  const Document reply = client.run(database, parse_json(R"({"findAndModify": "c",
      "query": {"_id": 7}, "sort": {"t": -1}, "remove": true})"));
  CHECK(find_deep(reply, "v").identical(3));
  CHECK(series.count() == 2);
}

TEST_CASE("a delete among many buckets of one time decodes each only a few times") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  const std::string padding(500, 'p');
  std::vector<Document> rows;
  for (int id = 0; id < 30'000; ++id) {
    rows.push_back({{"_id", id}, {"t", SeriesTwin::time_of(0)}, {"padding", padding}});
  }
  series.insert_many(rows);
  const Document deletes = parse_json(R"({"delete": "c",
      "deletes": [{"q": {"_id": {"$mod": [3, 0]}}, "limit": 0}]})");
  const std::int64_t patience = std::chrono::milliseconds(kPatience).count();
  const Document reply =
      client.run(database, with_fields(deletes, Document{{"maxTimeMS", patience}}));
  CHECK(reply["n"].to_long() == 10'000);
}

TEST_CASE("a delete of many measurements misses none that are being relabelled") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  series.insert_many(readings(0, 20'000, 1));
  const std::string uri = shared_single().uri();
  std::future<Document> relabelling = std::async(std::launch::async, [&] {
    Client own(uri);
    return own.collection(database, kCollection)
        .update_many({}, parse_json(R"({"$inc": {"m": 1}})"));
  });
  REQUIRE(eventually([&] { return series.count(Document{{"m", 1}}) > 0; }));
  client.run(database, parse_json(R"({"delete": "c", "deletes": [{"q": {}, "limit": 0}]})"));
  relabelling.get();
  CHECK(series.count() == 0);
}

TEST_CASE("a series that is edited without a pause is still sealed") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  constexpr int kEdited = 300;
  series.insert_many(readings(0, 1000, 1));
  const std::string uri = shared_single().uri();
  std::atomic<bool> is_wanted = true;
  std::future<void> editing = std::async(std::launch::async, [&] {
    Client own(uri);
    Builder updates;
    for (int id = 0; id < kEdited; ++id) {
      updates.push(Document{{"q", Document{{"t", SeriesTwin::time_of(id)}}},
                            {"u", parse_json(R"({"$inc": {"v": 1}})")}});
    }
    const Document command{{"update", kCollection}, {"updates", updates.finish_array()}};
    while (is_wanted) own.run(database, command);
  });
  // Each edit leaves its measurement in a bucket of its own, so only sealing makes them fewer.
  std::int64_t most = 0;
  CHECK(eventually([&] {
    const std::int64_t buckets = explained(client, database, "[]", "bucketsExamined");
    most = std::max(most, buckets);
    return buckets < most;
  }));
  is_wanted = false;
  editing.get();
}

TEST_CASE("a time series has change events, but none for sealing") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  ChangeStream stream(client,
                      {.database = database, .options = R"({"fullDocument": "updateLookup"})"});
  const std::vector<Document> rows = readings(0, 4, 1);
  series.insert_many(std::span(rows).first(3));
  series.insert_one(rows.back());
  client.run(database, Document{{"compact", kCollection}});
  series.update_one(Document{{"v", 1}}, parse_json(R"({"$set": {"v": -1}})"));
  series.delete_one(Document{{"v", 2}});

  for (const Document& row : rows) CHECK(stream.next()["fullDocument"].identical(row));
  const Document update = stream.next();
  CHECK(find_deep(update, "updatedFields").identical(Document{{"v", -1}}));
  CHECK(update["fullDocument"].as_document()["v"].identical(-1));
  CHECK(has_field(stream.next(), "documentKey", R"({"_id": 2})"));
}

// What events say of their documents, whatever their order and their collection.
std::vector<std::string> essentials(const std::vector<Document>& events) {
  std::vector<std::string> texts;
  for (const Document& event : events) {
    Builder out;
    for (const char* name : {"operationType", "documentKey", "updateDescription", "fullDocument",
                             "fullDocumentBeforeChange"}) {
      out.add(name, event[name]);
    }
    texts.emplace_back(out.finish_view().bytes());
  }
  std::ranges::sort(texts);
  return texts;
}

TEST_CASE("a write to whole buckets has a plain collection's events, and a stream resumes in one") {
  const bool is_sharded = GENERATE(false, true);
  const bool keeps_images = GENERATE(false, true);
  CAPTURE(is_sharded, keeps_images);
  Client client(is_sharded ? shared_cluster().uri() : shared_single().uri());
  const std::string database = new_database();
  const std::string images =
      fmt::format(R"({{"changeStreamPreAndPostImages": {{"enabled": {}}}}})", keeps_images);
  Collection series = create_series(client, database, images.c_str());
  client.run(database, with_fields(Document{{"create", "plain"}}, parse_json(images)));
  Collection plain = client.collection(database, "plain");
  if (is_sharded) {
    for (const char* name : {kCollection, "plain"}) {
      client.admin(Document{{"shardCollection", database + "." + name},
                            {"key", Document{{"m.s", 1}, {"t", 1}}}});
    }
  }
  constexpr int kRows = 2200;  // Two sealed buckets, a tail and a fresh one.
  std::vector<Document> rows;
  for (int id = 0; id < kRows; ++id) {
    const Document key{{"part", id}};
    rows.push_back({{"_id", id % 7 == 0 ? Value(key) : Value(id)},
                    {"note", std::string(id % 5, 'n')},
                    {"t", SeriesTwin::time_of(id)},
                    {"m", Document{{"s", 1}, {"site", "osaka"}, {"tags", Array{1}}}}});
  }
  for (Collection* collection : {&series, &plain}) {
    collection->insert_many(std::span(rows).first(kRows - 10));
    collection->insert_many(std::span(rows).last(10));
  }
  ChangeStream::Request request{
      .database = database,
      .options =
          R"({"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable"})"};
  ChangeStream stream(client, request);
  ChangeStream twin(client, {database, "plain", request.options});

  const auto compare = [&](FunctionRef<void(Collection&)> write) {
    write(series);
    write(plain);
    const std::vector<Document> events = stream.take(kRows);
    const bool is_same = essentials(events) == essentials(twin.take(kRows));
    CHECK(is_same);
    // Measurement by measurement, a write set has those of one bucket at most.
    CHECK(events.front()["clusterTime"].identical(events[kRows - 11]["clusterTime"]));
    constexpr int kResumed = 1500;
    request.start = Document{{"resumeAfter", events[kResumed - 1]["_id"]}};
    const bool resumes = std::ranges::equal(ChangeStream(client, request).take(kRows - kResumed),
                                            std::span(events).subspan(kResumed), {},
                                            &Document::bytes, &Document::bytes);
    CHECK(resumes);
  };
  compare([](Collection& collection) {
    collection.update_many(Document{{"m.site", "osaka"}}, parse_json(R"({"$push": {"m.tags": 2},
        "$set": {"m.region.name": "kansai"}, "$unset": {"m.site": 1}})"));
  });
  compare([](Collection& collection) { collection.delete_many(Document{{"m.s", 1}}); });
  CHECK_FALSE(stream.try_next());
}

TEST_CASE("a long series is relabelled in several steps, and needs no sealing afterwards") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  constexpr int kRows = 30'000;
  std::mt19937_64 random(1);
  std::vector<Document> rows;
  for (const Document& row : readings(0, kRows, 1)) {
    const Document noise{{"noise", fmt::format("{:x}{:x}{:x}", random(), random(), random())}};
    rows.push_back(with_fields(row, noise));
  }
  series.insert_many(rows);
  client.run(database, Document{{"compact", kCollection}});
  const auto statistic = [&](std::string_view name) {
    return find_deep(client.run(database, Document{{"collStats", kCollection}}), name).to_long();
  };
  const std::int64_t buckets = statistic("bucketCount");
  const Document result = series.update_many({}, parse_json(R"({"$set": {"m": "renamed"}})"));
  CHECK(result["modifiedCount"].to_long() == kRows);
  CHECK(statistic("numActiveBuckets") == 0);
  CHECK(statistic("bucketCount") == buckets);
  CHECK(series.count(Document{{"m", "renamed"}}) == kRows);
  CHECK(client.run(database, Document{{"validate", kCollection}})["valid"].truthy());
}

TEST_CASE("an update of whole buckets keeps the rules for each measurement") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  series.insert_many(readings(0, 1000, 1));
  const auto code_of = [&](const Document& update) {
    return thrown_code([&] { series.update_many({}, update); });
  };
  const auto set_meta = [](Value meta) { return Document{{"$set", Document{{"m", meta}}}}; };

  SECTION("a validator") {
    client.run(database, parse_json(R"({"collMod": "c",
        "validator": {"$or": [{"m": 0}, {"v": {"$lt": 600}}]}})"));
    CHECK(code_of(set_meta(1)) == ErrorCode::kDocumentValidationFailure);
    CHECK(series.count(Document{{"m", 1}}) == 600);
  }
  SECTION("an index") {
    client.run(database, parse_json(R"({"createIndexes": "c",
        "indexes": [{"key": {"m": "hashed"}, "name": "hashed"}]})"));
    CHECK(code_of(set_meta(Array{1})) != ErrorCode::kOk);
    CHECK(series.count(Document{{"m", 0}}) == 1000);
  }
  SECTION("the size of a bucket") {
    CHECK(code_of(set_meta(std::string(3000, 'm'))) == ErrorCode::kOk);
    series.delete_one(Document{{"v", 0}});
    CHECK(series.find().size() == 999);
  }
  SECTION("the place of the meta field") {
    CHECK(code_of(parse_json(R"({"$unset": {"m": 1}})")) == ErrorCode::kOk);
    CHECK(code_of(set_meta(1)) == ErrorCode::kOk);
    const Document expected{{"_id", 5}, {"t", SeriesTwin::time_of(5)}, {"v", 5}, {"m", 1}};
    CHECK(series.find(Document{{"v", 5}}).at(0).bytes() == expected.bytes());
  }
}

TEST_CASE("expired buckets go, and then their series") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database, R"({"expireAfterSeconds": 100})");
  const auto aged = [](const char* sensor, std::int64_t seconds) {
    return Document{{"t", Date{Date::now().millis - 1000 * seconds}}, {"m", sensor}};
  };
  series.insert_many(std::vector{aged("gone", 500), aged("gone", 200), aged("soon", 99),
                                 aged("kept", 200), aged("kept", 0), aged("cut", 5000),
                                 aged("cut", 0)});
  CHECK(eventually([&] { return series.count() == 3; }));
  CHECK(series.count(Document{{"m", "kept"}}) == 2);
  CHECK(series.count(Document{{"m", "cut"}}) == 1);
  CHECK(eventually([&] {
    return explained(client, database, R"([{"$match": {"m": {"$gt": ""}}}])", "keysExamined") == 2;
  }));
}

TEST_CASE("a delete of many measurements misses none that a transaction moves") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  series.insert_many(readings(0, 4, 2));
  Session session = client.start_session();
  session.start_transaction();
  series.update_one(Document{{"v", 1}}, parse_json(R"({"$set": {"m": 7}})"), session.options());
  const std::string uri = shared_single().uri();
  std::future<Document> deleting = std::async(std::launch::async, [&] {
    return Client(uri).collection(database, kCollection).delete_many({});
  });
  CHECK(deleting.wait_for(std::chrono::milliseconds(300)) == std::future_status::timeout);
  session.commit_transaction();
  CHECK(deleting.get()["deletedCount"].to_long() == 4);
}

TEST_CASE("a write to many measurements misses none that single updates move") {
  constexpr int kRows = 3000;
  constexpr int kRounds = 5;
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection series = create_series(client, database);
  series.insert_many(readings(0, kRows, 3));
  const std::string uri = shared_single().uri();
  std::atomic<bool> is_wanted = true;
  std::future<void> moving = std::async(std::launch::async, [&] {
    Client own(uri);
    for (int step = 0; is_wanted; ++step) {
      own.collection(database, kCollection)
          .update_one(Document{{"v", step % kRows}},
                      Document{{"$set", Document{{"t", SeriesTwin::time_of(kRows + step)}}}});
    }
  });
  for (int round = 0; round < kRounds; ++round) {
    const Document result = series.update_many({}, parse_json(R"({"$inc": {"m": 3}})"));
    CHECK(result["modifiedCount"].to_long() == kRows);
  }
  is_wanted = false;
  moving.get();
}

}  // namespace
}  // namespace ostraca::test
