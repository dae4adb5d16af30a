#include "tests/faults/checkers/register.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <random>

#include "tests/faults/checkers/testing.h"

namespace ostraca::test {
namespace {

using History = std::vector<RegisterOperation>;

RegisterOperation read(Attempt attempt, std::int64_t value) { return {attempt, value, {}}; }
RegisterOperation write(Attempt attempt, std::int64_t value) { return {attempt, {}, value}; }
RegisterOperation swap(Attempt attempt, std::int64_t from, std::int64_t to) {
  return {attempt, from, to};
}

std::string judge(const History& history) { return kinds(check_register(history)); }
std::string judge_session(const std::vector<SessionStep>& steps) {
  return kinds(check_session(steps));
}

// The definition: tries every order.
bool is_linearizable(const History& left, std::int64_t value) {
  Tick first_end = kNoTick;
  for (const auto& operation : left) {
    first_end = std::min(first_end, operation.attempt.acknowledged());
  }
  if (first_end == kNoTick) return true;
  for (std::ptrdiff_t i = 0; i < std::ssize(left); ++i) {
    const auto& [attempt, read, written] = left[i];
    if (!attempt.may_precede(first_end) || read.value_or(value) != value) continue;
    History rest = left;
    rest.erase(rest.begin() + i);
    if (is_linearizable(rest, written.value_or(value))) return true;
  }
  return false;
}

History random_history(std::mt19937& random) {
  History history(2 + random() % 6);
  std::vector<Tick> ticks(2 * history.size());
  std::iota(ticks.begin(), ticks.end(), 1);
  std::ranges::shuffle(ticks, random);
  std::int64_t written = 0;
  for (std::size_t i = 0; i < history.size(); ++i) {
    const auto [start, end] = std::minmax(ticks[2 * i], ticks[2 * i + 1]);
    history[i].attempt = random() % 5 == 0 ? unknown(start, end) : done(start, end);
    const auto kind = random() % 3;
    if (kind != 0) history[i].read = random() % (written + 1);
    if (kind != 1) history[i].written = ++written;
  }
  return history;
}

TEST_CASE("concurrent operations on a register may take either order") {
  CHECK(judge({write(done(1, 6), 1), read(done(2, 3), 0), read(done(4, 5), 1)}).empty());
  CHECK(judge({write(done(1, 4), 1), write(done(2, 3), 2), read(done(5, 6), 1)}).empty());
  CHECK(judge({swap(done(1, 2), 0, 1), swap(done(3, 4), 1, 2), read(done(5, 6), 2)}).empty());
}

TEST_CASE("a write of unknown outcome may happen late, or never") {
  CHECK(judge({write(unknown(1, 2), 1), read(done(3, 4), 0)}).empty());
  CHECK(judge({write(unknown(1, 2), 1), write(done(3, 4), 2), read(done(5, 6), 1)}).empty());
  CHECK(judge({write(unknown(1, 2), 1), read(done(3, 4), 1), read(done(5, 6), 0)}) ==
        "not linearizable");
}

TEST_CASE("a register's anomalies are found") {
  CHECK(judge({write(done(1, 2), 1), read(done(3, 4), 0)}) == "not linearizable");
  CHECK(judge({swap(done(1, 2), 0, 1), read(done(3, 4), 0)}) == "not linearizable");
  CHECK(judge({read(done(1, 2), 1), write(done(3, 4), 1)}) == "not linearizable");
  CHECK(judge({write(failed(1, 2), 1), read(done(3, 4), 1)}) == "unwritten value");
  CHECK(judge({swap(done(1, 4), 0, 1), swap(done(2, 3), 0, 2)}) == "lost update");
}

TEST_CASE("the register's checker agrees with a search of every order") {
  constexpr int kHistories = 20'000;
  std::mt19937 random(1);
  int linearizable = 0;
  int first_disagreement = -1;
  for (int i = 0; i < kHistories && first_disagreement < 0; ++i) {
    const History history = random_history(random);
    const bool expected = is_linearizable(history, 0);
    if (expected) ++linearizable;
    if (check_register(history).empty() != expected) first_disagreement = i;
  }
  CHECK(first_disagreement == -1);
  CHECK(linearizable > kHistories / 10);
  CHECK(linearizable < kHistories * 9 / 10);
}

TEST_CASE("a causal session never goes back") {
  CHECK(judge_session({{1, 5, true}, {2, 1, false}, {1, 5, false}, {1, 7, true}}).empty());
  CHECK(judge_session({{1, 5, true}, {1, 4, false}}) == "own write missed");
  CHECK(judge_session({{1, 5, false}, {1, 4, false}}) == "session went back");
  CHECK(judge_session({{1, 5, false}, {1, 5, true}}) == "session went back");
}

}  // namespace
}  // namespace ostraca::test
