// What is kept in memory must not outlive the state that it was made from.
#include <rocksdb/cache.h>

#include <catch2/catch_test_macros.hpp>

#include "server/server.h"
#include "shard/commands/writes.h"
#include "shard/storage/row_cache.h"
#include "shard/storage/store.h"
#include "shard/transaction/outcomes.h"
#include "tests/unit/run_on.h"
#include "tests/unit/shard/indexed_collection.h"

namespace ostraca::shard {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a cached row goes when it changes, even if the new one finds no room") {
  constexpr std::size_t kCacheBytes = 4096;
  const std::shared_ptr<rocksdb::Cache> cache = rocksdb::NewLRUCache(kCacheBytes, 0);
  RowCache rows(cache);
  const std::string key = record_key(TableId::kFirstAllocated, RecordId{1});
  rows.settle({1, 0});
  rows.offer(key, "old", {1, 0});

  rocksdb::Cache::Handle* being_read = cache->Lookup(key);
  REQUIRE(being_read != nullptr);
  rows.note({key, std::string(kCacheBytes, 'x')}, {2, 0});
  cache->Release(being_read);
  rows.settle({2, 0});

  std::string value;
  CHECK_FALSE(rows.find(key, {2, 0}, value));
}

TEST_CASE("an update ends when an index becomes multikey between its plan and its search") {
  test::IndexedCollection collection;
  collection.create_index(R"({"key": {"a": 1}, "name": "a"})");
  const Options options;
  Server server(options);
  Connection connection;
  Context context(server, connection);
  const Document filter = parse_json(R"({"a": {"$ne": 1}})");
  const Document change = parse_json(R"({"$set": {"b": 1}})");
  const WriteRequest request{.kind = WriteKind::kUpdate,
                             .collection = collection.name,
                             .statements = {{.filter = filter, .update = change}}};

  WriteResult result;
  test::run_on(server.background_loop(), [&] {
    const net::TimeLimit limit(net::Clock::now() + 10s);
    // The insert is stamped, and leaves for the log only at the end of the loop's turn.
    net::run_concurrently(2, [&](std::size_t side) {
      if (side == 0) return collection.insert(parse_json(R"({"_id": 1, "a": [1, 2]})"));
      result = write(collection.engine(), context, request);
    });
  });
  CHECK(result.failures.empty());
  CHECK(result.count == 0);
}

TEST_CASE("a copy of the data that lacks a write also ends its outcome") {
  test::LoneEngine lone;
  OutcomeTable outcomes;
  const Uuid session = Uuid::generate();
  const Stamp none;
  const auto is_on_record = [&] {
    OutcomeTable::Checkout checkout(outcomes, session, TxnNumber{1}, none);
    checkout.refresh();
    return checkout.find(StatementId{0}).has_value();
  };
  {
    OutcomeTable::Checkout checkout(outcomes, session, TxnNumber{1}, none);
    outcomes.apply(checkout.encode(StatementId{0}, {}), {1, 0});
  }
  CHECK(is_on_record());
  outcomes.load(lone.engine().store().latest(), {2, 0});
  CHECK_FALSE(is_on_record());
}

TEST_CASE("a scan leaves the event loop to pass a long run of erased keys") {
  constexpr std::uint64_t kKeys = 10'000;
  constexpr TableId kTable = TableId::kFirstAllocated;
  const auto key_of = [](std::uint64_t id) { return record_key(kTable, RecordId{id}); };
  test::LoneEngine lone;
  lone.write([&](Writer& writer) {
    for (std::uint64_t id = 0; id <= kKeys; ++id) writer.put(key_of(id), "");
  });
  lone.write([&](Writer& writer) {
    for (std::uint64_t id = 1; id < kKeys; ++id) writer.erase(key_of(id));
  });

  net::Loop loop("scan");
  test::run_on(loop, [&] {
    const Snapshot snapshot = lone.engine().store().latest();
    for (const Direction direction : {Direction::kAscending, Direction::kDescending}) {
      const auto cursor = snapshot.scan(table_prefix(kTable), table_end(kTable), direction);
      std::vector<std::string> keys;
      for (; cursor->valid(); cursor->next()) keys.emplace_back(cursor->key());
      if (direction == Direction::kDescending) std::ranges::reverse(keys);
      CHECK(keys == std::vector{key_of(0), key_of(kKeys)});
      CHECK(cursor->missed_cache());
    }
  });
}

}  // namespace
}  // namespace ostraca::shard
