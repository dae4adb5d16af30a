#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <map>
#include <random>

#include "shard/storage/store.h"
#include "tests/unit/shard/lone_engine.h"

namespace ostraca::shard {
namespace {

constexpr TableId kTable = TableId::kFirstAllocated;

TEST_CASE("runs of keys that start anywhere and overlap are all found, in order") {
  // With the long one, no key differs from another in the bytes that the tree holds itself.
  const std::string stem = table_prefix(kTable) + std::string(GENERATE(0, 16, 40), 's');
  test::LoneEngine lone;
  std::mt19937 random(1);
  std::map<std::string, std::string> model;
  for (int round = 0; round < 200; ++round) {
    const std::uint64_t first = random() % 20'000;
    const std::uint64_t stride = 1 + random() % 7;
    const std::uint64_t count = random() % 100;
    lone.write([&](Writer& writer) {
      for (std::uint64_t at = 0; at < count; ++at) {
        std::string key = stem;
        append_record_id(key, RecordId{first + at * stride});
        writer.put(key, model[key] = std::to_string(round));
      }
    });
  }

  const Snapshot snapshot = lone.engine().store().latest();
  const auto cursor = snapshot.scan(table_prefix(kTable), table_end(kTable));
  for (const auto& [key, value] : model) {
    REQUIRE(cursor->valid());
    REQUIRE(cursor->key() == key);
    std::string found;
    REQUIRE(snapshot.get(key, found));
    REQUIRE(found == value);
    cursor->next();
  }
  CHECK_FALSE(cursor->valid());
}

}  // namespace
}  // namespace ostraca::shard
