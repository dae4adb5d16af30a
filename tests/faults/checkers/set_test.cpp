#include "tests/faults/checkers/set.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/faults/checkers/testing.h"

namespace ostraca::test {
namespace {

// Of a set whose only element is 7.
std::string judge(const SetHistory::Element& element, std::vector<SetHistory::Read> reads) {
  return kinds(check_set({{{7, element}}, std::move(reads)}));
}

std::string judge_counter(const std::vector<CounterOperation>& history) {
  return kinds(check_counter(history));
}

CounterOperation add(Attempt attempt, std::optional<std::int64_t> made = {}) {
  return {attempt, true, made};
}
CounterOperation read(Attempt attempt, std::int64_t value) { return {attempt, false, value}; }

TEST_CASE("a read of a set may or may not see a change that is under way") {
  CHECK(judge({done(1, 6)}, {{done(2, 3), {}}, {done(4, 5), {7}}}).empty());
  CHECK(judge({unknown(1, 2)}, {{done(3, 4), {}}, {done(5, 6), {7}}}).empty());
  CHECK(judge({done(1, 2), unknown(3, 4)}, {{done(5, 6), {7}}, {done(7, 8), {}}}).empty());
}

TEST_CASE("a set's anomalies are found") {
  CHECK(judge({done(1, 2)}, {{done(3, 4), {}}}) == "lost");
  CHECK(judge({done(1, 2), failed(3, 4)}, {{done(5, 6), {}}}) == "lost");
  CHECK(judge({unknown(1, 2)}, {{done(3, 4), {7}}, {done(5, 6), {}}}) == "lost");
  CHECK(judge({done(1, 2)}, {{done(3, 4), {}}, {done(5, 6), {7}}}) == "stale read");
  CHECK(judge({done(1, 2)}, {{done(3, 4), {7, 7}}}) == "duplicate");
  CHECK(judge({failed(1, 2)}, {{done(3, 4), {7}}}) == "phantom");
  CHECK(judge({done(1, 2)}, {{done(3, 4), {7, 8}}}) == "phantom");
  CHECK(judge({done(1, 2), done(3, 4)}, {{done(5, 6), {7}}}) == "revived");
  CHECK(judge({done(1, 2), unknown(3, 4)}, {{done(5, 6), {}}, {done(7, 8), {7}}}) == "revived");
}

TEST_CASE("two elements may not share a unique key") {
  SetHistory history{{{1, {done(1, 2), {}, 9}}, {2, {unknown(3, 4), {}, 9}}}, {{done(5, 6), {1}}}};
  CHECK(check_set(history).empty());
  history.reads.push_back({done(7, 8), {2, 1}});
  CHECK(kinds(check_set(history)) == "not unique");
}

TEST_CASE("a counter lies between its acknowledged and its attempted increments") {
  const auto ending_at = [](std::int64_t value) {
    return judge_counter(
        {add(done(1, 2), 1), add(unknown(3, 4)), add(failed(5, 6)), read(done(7, 8), value)});
  };
  CHECK(ending_at(0) == "increment lost");
  CHECK(ending_at(1).empty());
  CHECK(ending_at(2).empty());
  CHECK(ending_at(3) == "increment repeated");
}

TEST_CASE("a counter neither goes back nor gives one value to two increments") {
  CHECK(judge_counter({add(unknown(1, 2)), read(done(3, 4), 1), read(done(5, 6), 0)}) ==
        "increment lost");
  CHECK(judge_counter({add(done(1, 4), 1), add(done(2, 3), 1)}) == "increment lost");
}

}  // namespace
}  // namespace ostraca::test
