#include "shard/storage/gap_cache.h"

#include <rocksdb/perf_context.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <deque>
#include <random>
#include <set>

#include "shard/storage/store.h"
#include "tests/unit/shard/lone_engine.h"

namespace ostraca::shard {
namespace {

constexpr TableId kTable = TableId::kFirstAllocated;
constexpr std::uint64_t kMany = 1000;

std::string key_of(std::uint64_t number) { return record_key(kTable, RecordId{number}); }

std::string skipped(const GapCache& gaps, std::uint64_t from, ClusterTime time) {
  std::string key = key_of(from);
  gaps.skip(key, time);
  return key;
}

TEST_CASE("a gap ends at any put that its reader did not see") {
  GapCache gaps;
  gaps.offer(key_of(0), key_of(100), {1, 0}, kMany);
  gaps.note({key_of(90), ""}, {2, 0});
  gaps.settle({2, 0});
  gaps.offer(key_of(0), key_of(100), {1, 0}, kMany);
  CHECK(skipped(gaps, 0, {2, 0}) == key_of(0));

  // A prepared transaction commits in the past.
  gaps.note({key_of(50), ""}, {1, 5});
  gaps.offer(key_of(0), key_of(90), {2, 0}, kMany);
  CHECK(skipped(gaps, 0, {2, 0}) == key_of(50));
  CHECK(skipped(gaps, 0, {1, 0}) == key_of(0));

  gaps.note({key_of(20), ""}, {3, 0});
  CHECK(skipped(gaps, 0, {3, 0}) == key_of(20));
  CHECK(skipped(gaps, 20, {3, 0}) == key_of(20));
  CHECK(skipped(gaps, 21, {3, 0}) == key_of(50));
}

TEST_CASE("a table is watched only while its gaps are met") {
  constexpr std::uint32_t kHour = 3600;
  GapCache gaps;
  gaps.offer(key_of(0), key_of(100), {1, 0}, kMany);
  gaps.settle({1, 0});
  gaps.offer(key_of(0), key_of(100), {1, 0}, kMany);
  for (std::uint32_t hour = 1; hour <= 3; ++hour) {
    gaps.settle({hour * kHour, 0});
    CHECK(skipped(gaps, 0, ClusterTime::max()) == key_of(100));
  }
  gaps.settle({4 * kHour, 0});
  gaps.settle({5 * kHour, 0});
  CHECK(skipped(gaps, 0, ClusterTime::max()) == key_of(0));

  // The old gap does not come back with the watch, since puts went unnoticed meanwhile.
  gaps.note({key_of(50), ""}, {5 * kHour, 1});
  gaps.offer(key_of(200), key_of(300), {5 * kHour, 1}, kMany);
  gaps.settle({5 * kHour, 1});
  CHECK(skipped(gaps, 0, ClusterTime::max()) == key_of(0));
}

TEST_CASE("a search for a key that keeps moving does not pass all its old places") {
  const Direction direction = GENERATE(Direction::kAscending, Direction::kDescending);
  const auto place = [direction](std::uint64_t count) {
    return key_of(direction == Direction::kAscending ? count : kMany - count);
  };
  test::LoneEngine lone;
  const std::uint64_t& passed = rocksdb::get_perf_context()->internal_delete_skipped_count;
  const std::uint64_t before = passed;
  for (std::uint64_t count = 1; count <= kMany; ++count) {
    lone.write([&](Writer& writer) {
      writer.erase(place(count - 1));
      writer.put(place(count), "");
    });
    const auto cursor =
        lone.engine().store().latest().scan(key_of(0), table_end(kTable), direction);
    REQUIRE(cursor->key() == place(count));
  }
  CHECK(passed - before > kMany);
  CHECK(passed - before < 10 * kMany);
}

TEST_CASE("scans that jump over gaps miss no key, at any time") {
  constexpr std::uint64_t kKeys = 400;
  test::LoneEngine lone;
  std::mt19937 random(1);
  std::set<std::uint64_t> keys;
  std::deque<std::pair<Snapshot, std::set<std::uint64_t>>> history;
  for (int round = 0; round < 300; ++round) {
    const std::uint64_t first = random() % kKeys;
    const std::uint64_t added = random() % kKeys;
    const std::uint64_t end = first + random() % 100;
    lone.write([&](Writer& writer) {
      for (std::uint64_t key = first; key < end; ++key) writer.erase(key_of(key));
      writer.put(key_of(added), "");
    });
    keys.erase(keys.lower_bound(first), keys.lower_bound(end));
    keys.insert(added);
    history.emplace_front(lone.engine().store().latest(), keys);
    for (int read = 0; read < 8; ++read) {
      const auto& [snapshot, then] = history[read % 2 == 0 ? 0 : random() % 6 % history.size()];
      const std::uint64_t lower = random() % kKeys;
      const std::uint64_t upper = lower + random() % kKeys;
      std::vector<std::uint64_t> found;
      const Direction direction =
          random() % 2 == 0 ? Direction::kAscending : Direction::kDescending;
      for (const auto at = snapshot.scan(key_of(lower), key_of(upper), direction); at->valid();
           at->next()) {
        found.push_back(trailing_word(at->key()));
      }
      if (direction == Direction::kDescending) std::ranges::reverse(found);
      REQUIRE(found == std::vector(then.lower_bound(lower), then.lower_bound(upper)));
    }
  }
}

}  // namespace
}  // namespace ostraca::shard
