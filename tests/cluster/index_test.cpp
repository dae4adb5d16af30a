#include <algorithm>

#include "tests/cluster/load.h"

namespace ostraca::test {
namespace {

constexpr int kWriters = 4;

struct IndexedSet {
  ErrorCode create_index(const char* field, bool unique) {
    const Document index{{"key", Document{{field, 1}}}, {"name", field}, {"unique", unique}};
    return reply_code(client.try_run(
        database, Document{{"createIndexes", kCollection}, {"indexes", Array{index}}}));
  }

  void start_writers(const std::function<void(Collection&, int writer, int round)>& write) {
    for (int writer = 0; writer < kWriters; ++writer) {
      writers.emplace_back(pool, Failures::kForbidden, [=, this](Client& own, int round) {
        Collection target = own.collection(database, kCollection);
        write(target, writer, round);
      });
    }
  }

  void finish_writers(int more_rounds) {
    for (const Worker& writer : writers) writer.await_progress(more_rounds);
    for (Worker& writer : writers) writer.finish();
    writers.clear();
  }

  // How many documents have a value of k that an earlier one has too, without using its index.
  std::size_t count_duplicates() {
    const std::vector<Document> rows = collection.find();
    std::set<std::int64_t> values;
    for (const Document& row : rows) values.insert(row["k"].to_long());
    return rows.size() - values.size();
  }

  ReplicaSet& set = shared_set();
  std::string database = new_database();
  Pool pool{set.uri()};
  Client client{pool};
  Collection collection = client.collection(database, kCollection);
  std::atomic<int> wins = 0;
  std::deque<Worker> writers;
};

// Whether the write succeeded; only a duplicate key may stop it.
bool wins_race(FunctionRef<void()> write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDuplicateKey) throw;
    return false;
  }
}

std::vector<std::int64_t> matching_ids(Collection& collection, DocumentView filter, Value hint) {
  std::vector<std::int64_t> ids;
  collection.find_each(filter, Document{{"hint", hint}},
                       [&](DocumentView row) { ids.push_back(row["_id"].to_long()); });
  std::sort(ids.begin(), ids.end());
  return ids;
}

// Narrow ranges as well as the whole, so that a key under a document's old value shows.
void check_index_against_scan(Collection& collection, int values) {
  const Document natural{{"$natural", 1}};
  for (const auto& [low, high] : {std::pair{0, values}, {0, 1}, {values / 2, values / 2 + 3}}) {
    const Document filter{{"k", Document{{"$elemMatch", Document{{"$gte", low}, {"$lt", high}}}}}};
    const bool same =
        matching_ids(collection, filter, "k") == matching_ids(collection, filter, natural);
    CAPTURE(low, high);
    CHECK(same);
  }
}

TEST_CASE_METHOD(IndexedSet, "one of the inserts that race for a unique value wins", "[index]") {
  REQUIRE(create_index("k", true) == ErrorCode::kOk);
  // Everyone tries the value after the last one won, so they keep colliding.
  start_writers([this](Collection& target, int, int) {
    if (wins_race([&] { target.insert_one(Document{{"k", wins.load()}}); })) ++wins;
  });
  finish_writers(100);
  CHECK(collection.count() == wins);
  CHECK(count_duplicates() == 0);
}

TEST_CASE_METHOD(IndexedSet, "updates that race for unique values keep them unique", "[index]") {
  REQUIRE(create_index("k", true) == ErrorCode::kOk);
  for (int id = 0; id < kWriters; ++id) collection.insert_one(Document{{"_id", id}, {"k", id}});
  start_writers([this](Collection& target, int writer, int round) {
    const Document change{{"$set", Document{{"k", round % (kWriters + 1)}}}};
    if (wins_race([&] { target.update_one(Document{{"_id", writer}}, change); })) ++wins;
  });
  for (int look = 0; look < 100; ++look) REQUIRE(count_duplicates() == 0);
  finish_writers(50);
  CHECK(wins > 0);
  CHECK(count_duplicates() == 0);
}

TEST_CASE_METHOD(IndexedSet, "upserts that race make one document and all count", "[index]") {
  REQUIRE(create_index("k", true) == ErrorCode::kOk);
  start_writers([this](Collection& target, int, int) {
    target.update_one(Document{{"k", wins / kWriters}}, Document{{"$inc", Document{{"n", 1}}}},
                      Document{{"upsert", true}});
    ++wins;
  });
  finish_writers(100);
  std::int64_t total = 0;
  for (const Document& row : collection.find()) total += row["n"].to_long();
  CHECK(total == wins);
  CHECK(count_duplicates() == 0);
}

TEST_CASE_METHOD(IndexedSet, "an index built under writes is right on every member", "[index]") {
  constexpr int kDocuments = 20'000;
  constexpr int kValues = 50;
  insert_range(collection, 0, kDocuments, Document{{"k", Array{0, 1}}});
  start_writers([](Collection& target, int writer, int round) {
    // The stride spreads the writes before and behind the build's position.
    const Document id{{"_id", (round * 7919 % (kDocuments / kWriters)) * kWriters + writer}};
    const Document fields{{"k", Array{round % kValues, (round + writer) % kValues}}};
    if (round % 4 == 3) {
      // It changes the record, and leaves its entries to the build.
      target.update_one(id, Document{{"$set", Document{{"other", round}}}});
    } else if (round % 4 == 0) {
      target.insert_one(
          with_fields(Document{{"_id", kDocuments + round * kWriters + writer}}, fields));
    } else if (round % 4 == 1) {
      target.update_one(id, Document{{"$set", fields}});
    } else {
      target.delete_one(id);
    }
  });
  writers.front().await_progress(10);
  REQUIRE(create_index("k", false) == ErrorCode::kOk);
  finish_writers(10);

  collection.insert_one(Document{{"_id", -1}}, Document{{"writeConcern", Document{{"w", 3}}}});
  for (const Server* member : set.servers()) {
    Client direct = member->client();
    Collection copy = direct.collection(database, kCollection);
    check_index_against_scan(copy, kValues);
  }
}

TEST_CASE_METHOD(IndexedSet, "a unique build and a duplicate never both succeed", "[index]") {
  constexpr int kDocuments = 5000;
  std::vector<Document> documents;
  for (int id = 0; id < kDocuments; ++id) documents.push_back(Document{{"_id", id}, {"k", id}});
  collection.insert_many(documents);

  for (const int delay_ms : {0, 2, 10, 30}) {
    bool inserted = false;
    std::jthread rival([&] {
      Client own(pool);
      std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
      const Document duplicate{{"_id", -1}, {"k", kDocuments - 1 - delay_ms * 100}};
      inserted = thrown_code([&] {
                   own.collection(database, kCollection).insert_one(duplicate);
                 }) == ErrorCode::kOk;
    });
    const ErrorCode build = create_index("k", true);
    rival.join();
    CAPTURE(delay_ms, inserted);
    CHECK(build == (inserted ? ErrorCode::kDuplicateKey : ErrorCode::kOk));
    // A failed build leaves nothing behind.
    const std::size_t indexes =
        client.drain(database, Document{{"listIndexes", kCollection}}).size();
    CHECK(indexes == (inserted ? 1 : 2));

    client.run(database, Document{{"dropIndexes", kCollection}, {"index", "*"}});
    collection.delete_one(Document{{"_id", -1}});
  }
}

}  // namespace
}  // namespace ostraca::test
