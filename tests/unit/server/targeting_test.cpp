#include <algorithm>
#include <bitset>
#include <catch2/catch_test_macros.hpp>
#include <random>

#include "proto/error.h"
#include "proto/json.h"
#include "proto/key.h"
#include "server/cluster/routing_table.h"
#include "server/query/environment.h"
#include "server/query/match/filter.h"

namespace ostraca::cluster {
namespace {

constexpr int kPoints = 24;
using Model = std::bitset<kPoints>;

// Single quotes keep the cases readable.
Document json(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return parse_json(text);
}

ErrorCode code_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return ErrorCode::kOk;
}

std::string point(int number) { return encode_key(number); }

KeyRanges random_ranges(std::mt19937& random, Model& model) {
  KeyRanges ranges;
  for (auto count = random() % 5; count > 0; --count) {
    const int min = static_cast<int>(random() % kPoints);
    const int max = std::min(kPoints, min + static_cast<int>(random() % 6));
    ranges.add(KeyRange{point(min), point(max)});
    for (int at = min; at < max; ++at) model.set(at);
  }
  return ranges;
}

// Equality also shows that the ranges are in their one normal form.
KeyRanges ranges_of(Model model) {
  KeyRanges ranges;
  for (int at = 0; at < kPoints; ++at) {
    if (model[at]) ranges.add(KeyRange{point(at), point(at + 1)});
  }
  return ranges;
}

// A collection cut at some bounds. The nth chunk is on the shard whose version is n.
class Sharded {
 public:
  Sharded(const std::string& pattern, const std::vector<std::string>& cuts) {
    CollectionEntry entry{.key = json(pattern)};
    const ShardKey key(entry.key);
    std::vector<ChunkEntry> chunks;
    for (std::uint32_t i = 0; i <= cuts.size(); ++i) {
      entry.shard_versions.push_back({std::to_string(i), ClusterTime{i}});
      chunks.push_back({.min = i == 0 ? key.global_min() : json(cuts[i - 1]),
                        .max = i == cuts.size() ? key.global_max() : json(cuts[i]),
                        .shard = std::to_string(i)});
    }
    table_.emplace(entry, chunks, nullptr,
                   [](std::string_view) -> ReplicaSetClient* { return nullptr; });
  }

  std::uint32_t holding(const std::string& document) const {
    return table_->owner_of(table_->key()->key_of(json(document))).version->seconds;
  }

  std::string asked(const std::string& filter) const {
    const Document bytes = json(filter);
    std::string shards;
    for (const Target& target : table_->owners_of(query::parse_filter(bytes, {}), nullptr)) {
      shards += std::to_string(target.version->seconds);
    }
    return shards;
  }

 private:
  std::optional<RoutingTable> table_;
};

TEST_CASE("key ranges behave as sets") {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    Model left_model;
    Model right_model;
    const KeyRanges left = random_ranges(random, left_model);
    const KeyRanges right = random_ranges(random, right_model);
    for (int at = 0; at < kPoints; ++at) REQUIRE(left.contains(point(at)) == left_model[at]);
    REQUIRE(KeyRanges::decode(left.encode()) == left);

    KeyRanges changed = left;
    changed.add(right);
    REQUIRE(changed == ranges_of(left_model | right_model));
    changed = left;
    changed.intersect(right);
    REQUIRE(changed == ranges_of(left_model & right_model));
    changed = left;
    changed.subtract(right);
    REQUIRE(changed == ranges_of(left_model & ~right_model));
  }
}

TEST_CASE("damaged key ranges are refused") {
  const std::string encoded = KeyRanges({point(1), point(2)}).encode();
  CHECK(code_of([&] { KeyRanges::decode(encoded.substr(1)); }) == ErrorCode::kProtocolError);
  CHECK(code_of([&] { KeyRanges::decode(encoded + encoded); }) == ErrorCode::kProtocolError);
}

TEST_CASE("shard key patterns are checked") {
  for (const char* bad : {"{}", "{'a': -1}", "{'a': 'text'}", "{'a': 'hashed', 'b': 'hashed'}",
                          "{'a..b': 1}", "{'$a': 1}", "{'a': 1.5}"}) {
    CAPTURE(bad);
    CHECK(code_of([&] { const ShardKey key(json(bad)); }) == ErrorCode::kBadValue);
  }
  CHECK(ShardKey(json("{'a': 1.0, 'b.c': 'hashed'}")).hashed_field() == 1);
}

TEST_CASE("a document's key takes null for what is missing, and no arrays") {
  const ShardKey key(json("{'a.b': 1}"));
  for (const char* lacking : {"{}", "{'a': 5}", "{'a': {}}", "{'a': {'b': null}}"}) {
    CHECK(key.key_of(json(lacking)) == encode_key(Value::null()));
  }
  for (const char* array : {"{'a': [{'b': 1}]}", "{'a': {'b': []}}"}) {
    CHECK(code_of([&] { key.key_of(json(array)); }) == ErrorCode::kShardKeyNotFound);
  }
}

TEST_CASE("find is hashed and middle is not") {
  const ShardKey key(json("{'a.b': 1, 'h': 'hashed'}"));
  const std::string expected = key.key_of(json("{'a': {'b': 1}, 'h': 2}"));
  CHECK(key.key_of_bound(key.bound_from_find(json("{'h': {'$eq': 2}, 'a.b': 1}"))) == expected);
  const Document middle{{"h", hash_for_index(2)}, {"a", Document{{"b", 1}}}};
  CHECK(key.key_of_bound(key.bound_from_middle(middle)) == expected);
  CHECK(code_of([&] { key.bound_from_find(json("{'h': 2}")); }) == ErrorCode::kShardKeyNotFound);
  CHECK(code_of([&] { key.bound_from_middle(json("{'a.b': 1, 'h': 2, 'x': 3}")); }) ==
        ErrorCode::kBadValue);
  CHECK(KeyRanges(key.range_of(key.global_min(), key.global_max())).is_all());
}

TEST_CASE("an unparsed filter gives a key only by plain equality") {
  const ShardKey key(json("{'a': 1}"));
  CHECK(key.exact_key_unparsed(json("{'x': 1, 'a': 5}")) == point(5));
  CHECK(key.exact_key_unparsed(json("{'a': {'$eq': 5}}")) == point(5));
  for (const char* other : {"{}", "{'a': {'$gt': 5}}", "{'a': [5]}", "{'a': {'$eq': [5]}}",
                            "{'a': {'$regularExpression': {'pattern': 'x', 'options': ''}}}"}) {
    CHECK_FALSE(key.exact_key_unparsed(json(other)).has_value());
  }
}

TEST_CASE("a range key targets by intervals") {
  const Sharded sharded("{'a': 1}", {"{'a': 10}", "{'a': 20}"});
  CHECK(sharded.holding("{}") == 0);
  CHECK(sharded.holding("{'a': 10.0}") == 1);
  CHECK(sharded.holding("{'a': {'$maxKey': 1}}") == 2);
  CHECK(sharded.asked("{}") == "012");
  CHECK(sharded.asked("{'b': 1}") == "012");
  CHECK(sharded.asked("{'a': 10}") == "1");
  CHECK(sharded.asked("{'a': {'$lt': 10}}") == "0");
  CHECK(sharded.asked("{'a': {'$lte': 10}}") == "01");
  CHECK(sharded.asked("{'a': {'$in': [1, 25]}}") == "02");
  CHECK(sharded.asked("{'$or': [{'a': 11}, {'a': {'$gt': 30}}]}") == "12");
  CHECK(sharded.asked("{'$or': [{'a': 11}, {'b': 1}]}") == "012");
  CHECK(sharded.asked("{'a': {'$in': []}}") == "0");
}

TEST_CASE("a compound key targets by its prefix") {
  const Sharded sharded("{'t': 1, 'n': 1}", {"{'t': 2, 'n': 5}", "{'t': 3, 'n': {'$minKey': 1}}"});
  CHECK(sharded.asked("{'t': 1}") == "0");
  CHECK(sharded.asked("{'t': 2}") == "01");
  CHECK(sharded.asked("{'t': 3}") == "2");
  CHECK(sharded.asked("{'t': {'$gte': 3}}") == "2");
  CHECK(sharded.asked("{'t': 2, 'n': {'$gte': 5}}") == "1");
  CHECK(sharded.asked("{'n': 7}") == "012");
  CHECK(sharded.asked("{'$or': [{'t': 2, 'n': 1}, {'t': 3, 'n': 9}]}") == "02");
}

TEST_CASE("a hashed key targets only by equality") {
  const Sharded sharded("{'a': 'hashed'}", {"{'a': {'$numberLong': '0'}}"});
  CHECK(sharded.asked("{'a': {'$gt': 1, '$lt': 3}}") == "01");
  for (int value = 0; value < 20; ++value) {
    const std::string text = std::to_string(value);
    const std::string holder = std::to_string(sharded.holding("{'a': " + text + "}"));
    CHECK(sharded.asked("{'a': " + text + ".0}") == holder);
    CHECK(sharded.asked("{'a': {'$in': [" + text + "]}}") == holder);
  }
}

TEST_CASE("a chunk map takes changes over its predecessor") {
  const std::string limit(kKeyLimit);
  const std::vector<ChunkMap::Chunk> first{{{"", point(10)}, "a"}, {{point(10), limit}, "b"}};
  const std::vector<ChunkMap::Chunk> moves{{{point(5), point(10)}, "c"},
                                           {{point(20), point(30)}, "a"}};
  const ChunkMap map({"c", "b", "a"}, ChunkMap({"a", "b"}, {}, first), moves);
  for (const auto& [key, owner] : {std::pair{4, 2U}, {5, 0U}, {10, 1U}, {29, 2U}, {30, 1U}}) {
    CHECK(map.owner_of(point(key)) == owner);
  }
  KeyRanges expected({point(10), point(20)});
  expected.add(KeyRange{point(30), limit});
  CHECK(map.owned_by(1) == expected);
  CHECK(code_of([&] { const ChunkMap gappy({"a", "c"}, {}, moves); }) == ErrorCode::kProtocolError);
}

}  // namespace
}  // namespace ostraca::cluster
