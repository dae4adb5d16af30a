#include <catch2/catch_test_macros.hpp>
#include <map>
#include <random>
#include <thread>

#include "shard/storage/store.h"
#include "shard/transaction/outcomes.h"
#include "tests/unit/shard/lone_engine.h"

namespace ostraca::shard {
namespace {

using test::LoneEngine;
using Model = std::map<std::string, std::string>;

const Namespace kName("db", "c");

TableId create_collection(LoneEngine& lone) {
  lone.write([](Writer& writer) { writer.set_collection(writer.new_collection(kName)); });
  return lone.engine().read(kName).entry.collection->table;
}

std::vector<std::pair<std::string, std::string>> drain(Cursor& cursor) {
  std::vector<std::pair<std::string, std::string>> rows;
  for (; cursor.valid(); cursor.next()) rows.emplace_back(cursor.key(), cursor.value());
  return rows;
}

void check_scans(const Snapshot& snapshot, TableId table, const Model& model,
                 const std::string& pivot) {
  using Rows = std::vector<std::pair<std::string, std::string>>;
  const auto up = snapshot.scan(table_prefix(table), table_end(table));
  REQUIRE(drain(*up) == Rows(model.begin(), model.end()));
  up->seek(pivot);
  REQUIRE(drain(*up) == Rows(model.lower_bound(pivot), model.end()));
  const auto down = snapshot.scan(table_prefix(table), table_end(table), Direction::kDescending);
  REQUIRE(drain(*down) == Rows(model.rbegin(), model.rend()));
  down->seek(pivot);
  REQUIRE(drain(*down) == Rows(std::make_reverse_iterator(model.lower_bound(pivot)), model.rend()));
}

TEST_CASE("writers see stamped changes, and old snapshots keep their state") {
  LoneEngine lone;
  const TableId table = create_collection(lone);
  std::mt19937 random(7);
  const auto random_key = [&] { return table_prefix(table) + std::to_string(random() % 40); };

  Model model;
  std::vector<std::pair<Snapshot, Model>> history;
  Stamp stamp;
  Writer writer(lone.engine(), stamp);
  for (int round = 0; round < 300; ++round) {
    writer.run([&] {
      for (int change = 0; change < 3; ++change) {
        const std::string key = random_key();
        if (random() % 3 == 0) {
          writer.erase(key);
          model.erase(key);
        } else {
          writer.put(key, model[key] = std::to_string(round));
        }
      }
    });
    writer.run([&] {
      const std::string key = random_key();
      std::string value;
      REQUIRE(writer.read(key, value) == model.contains(key));
      if (model.contains(key)) REQUIRE(value == model[key]);
      check_scans(writer.snapshot(), table, model, key);
    });
    if (round % 30 != 0) continue;
    lone.engine().wait(stamp);
    history.emplace_back(lone.engine().read(kName).snapshot, model);
  }
  for (const auto& [snapshot, then] : history) {
    check_scans(snapshot, table, then, random_key());
    check_scans(lone.engine().read_at(kName, snapshot.time()).snapshot, table, then, random_key());
  }
}

TEST_CASE("locked increments from many threads are all kept, whatever their order of locks") {
  constexpr int kThreads = 4;
  constexpr int kSteps = 500;
  LoneEngine lone;
  const TableId table = create_collection(lone);
  const std::string keys[] = {table_prefix(table) + "a", table_prefix(table) + "b"};

  const auto increment = [&](int first) {
    Stamp stamp;
    Writer writer(lone.engine(), stamp);
    writer.run(kSteps, [&](std::size_t) {
      for (const std::string& key : {keys[first], keys[1 - first]}) {
        writer.lock(key);
        std::string value = "0";
        writer.read(key, value);
        writer.put(key, std::to_string(std::stoi(value) + 1));
      }
    });
    lone.engine().wait(stamp);
  };
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(increment, thread % 2);
  threads.clear();

  for (const std::string& key : keys) {
    std::string value;
    REQUIRE(lone.engine().read(kName).snapshot.get(key, value));
    CHECK(std::stoi(value) == kThreads * kSteps);
  }
}

TEST_CASE("a step is redone when the catalog changes under it") {
  LoneEngine lone;
  create_collection(lone);
  std::vector<bool> existed;
  lone.write([&](Writer& writer) {
    existed.push_back(writer.open(kName).collection != nullptr);
    if (existed.size() == 1) lone.write([](Writer& other) { other.drop_collection(kName); });
  });
  CHECK(existed == std::vector{true, false});
}

TEST_CASE("a failed step leaves nothing, and the steps before it stay") {
  LoneEngine lone;
  const TableId table = create_collection(lone);
  Stamp stamp;
  Writer writer(lone.engine(), stamp);
  const auto step = [&](std::size_t at) {
    writer.put(table_prefix(table) + std::to_string(at), "");
    if (at == 2) fail(ErrorCode::kBadValue, "the third");
  };
  CHECK_THROWS_AS(writer.run(5, step), Error);
  CHECK(writer.steps_done() == 2);
  lone.engine().wait(stamp);
  const auto rows = lone.engine().read(kName).snapshot.scan(table_prefix(table), table_end(table));
  CHECK(drain(*rows).size() == 2);
}

TEST_CASE("a dropped table fails its readers") {
  LoneEngine lone;
  const TableId table = create_collection(lone);
  const Snapshot before = lone.engine().read(kName).snapshot;
  CHECK_NOTHROW(before.require_live(table));
  lone.write([](Writer& writer) { writer.drop_collection(kName); });
  CHECK_THROWS_AS(before.require_live(table), Error);
}

TEST_CASE("records, totals and outcomes come back after flushes and crashes") {
  LoneEngine lone;
  create_collection(lone);
  const Uuid session = Uuid::generate();
  // Each round writes more than the write buffer holds, so a crash falls between two flushes.
  const Document document{{"text", std::string(20'000, 'x')}};
  constexpr int kPerRound = 200;

  std::int64_t written = 0;
  for (const bool flush : {false, true, false, false}) {
    const TxnNumber number{written};
    for (int statement = 0; statement < kPerRound; ++statement, ++written) {
      const Stamp none;
      OutcomeTable::Checkout checkout(lone.engine().outcomes(), session, number, none);
      lone.write([&](Writer& writer) {
        const RecordId id = writer.insert_record(*writer.open(kName).collection, document);
        REQUIRE(id == static_cast<RecordId>(written + 1));
        writer.record_outcomes(checkout.encode(StatementId{statement}, {.upserted_id = statement}));
      });
    }
    lone.restart(flush);

    const ReadView view = lone.engine().read(kName);
    const Collection& collection = *view.entry.collection;
    const auto rows =
        view.snapshot.scan(table_prefix(collection.table), table_end(collection.table));
    CHECK(std::ssize(drain(*rows)) == written);
    CHECK(collection.totals->documents == written);
    CHECK(collection.totals->bytes == written * static_cast<std::int64_t>(document.byte_size()));

    const Stamp none;
    OutcomeTable::Checkout checkout(lone.engine().outcomes(), session, number, none);
    checkout.refresh();
    for (int statement = 0; statement < kPerRound; ++statement) {
      REQUIRE(checkout.find(StatementId{statement}).value().upserted_id.identical(statement));
    }
    CHECK_FALSE(checkout.find(StatementId{kPerRound}));
  }
}

TEST_CASE("a time that has been read at stays closed across a restart") {
  LoneEngine lone;
  create_collection(lone);
  ClusterTime ahead = ClusterClock::wall_time();
  ahead.seconds += 100;
  lone.engine().read_at(kName, ahead);
  lone.restart(false);
  lone.write([](Writer& writer) { writer.drop_collection(kName); });
  CHECK(lone.engine().read(kName).snapshot.time() > ahead);
  CHECK(lone.engine().read_at(kName, ahead).entry.collection != nullptr);
}

}  // namespace
}  // namespace ostraca::shard
