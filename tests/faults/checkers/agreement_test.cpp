#include "tests/faults/checkers/agreement.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/faults/checkers/testing.h"

namespace ostraca::test {
namespace {

Document row(int id, Value total) { return {{"_id", id}, {"total", total}}; }
Document key(Value value) { return {{"k", value}}; }
Document chunk(Value min, Value max, const char* shard) {
  return {{"min", key(min)}, {"max", key(max)}, {"shard", shard}};
}

TEST_CASE("two copies have the same rows in any order") {
  const auto judge = [](std::vector<Document> rows) {
    return kinds(check_copies({"one", {row(1, 5), row(2, 6)}}, {"other", std::move(rows)}));
  };
  CHECK(judge({row(2, 6), row(1, 5)}).empty());
  CHECK(judge({row(1, 5)}) == "only in one");
  CHECK(judge({row(1, 5), row(2, 6), row(2, 6)}) == "only in other");
  CHECK(judge({row(1, 5), row(2, 6.0)}) == "only in one, only in other");
}

TEST_CASE("no _id is there twice") {
  CHECK(check_distinct({"a read", {row(1, 5), row(2, 5)}}).empty());
  CHECK(kinds(check_distinct({"a read", {row(1, 5), row(1, 6)}})) == "duplicate");
}

TEST_CASE("chunks tile the key space") {
  const auto judge = [](int start, Value end) {
    const std::vector chunks{chunk(start, end, "b"), chunk(Value::min_key(), 10, "a")};
    return kinds(check_placement(chunks, {}));
  };
  CHECK(judge(10, Value::max_key()).empty());
  CHECK(judge(11, Value::max_key()) == "gap");
  CHECK(judge(10, 20) == "gap");
  CHECK(judge(9, Value::max_key()) == "overlap");
}

TEST_CASE("each document is on its chunk's shard") {
  const std::vector chunks{chunk(Value::min_key(), 10, "a"), chunk(10, Value::max_key(), "b")};
  CHECK(check_placement(chunks, {{"a", {key(9)}}, {"b", {key(10)}}}).empty());
  CHECK(kinds(check_placement(chunks, {{"a", {key(10)}}})) == "orphan");
}

}  // namespace
}  // namespace ostraca::test
