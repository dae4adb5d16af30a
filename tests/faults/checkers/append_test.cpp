#include "tests/faults/checkers/append.h"

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <random>

#include "tests/faults/checkers/testing.h"

namespace ostraca::test {
namespace {

using History = std::vector<ListTransaction>;
using Step = ListTransaction::Step;
using List = std::vector<std::int64_t>;

enum Key { kX, kY, kZ, kKeys };

Step append(int key, std::int64_t value) { return {key, value, {}}; }
Step read(int key, List list) { return {key, {}, std::move(list)}; }

// All at the same time, so that real time says nothing.
History concurrent(const std::vector<std::vector<Step>>& transactions) {
  History history;
  for (const std::vector<Step>& steps : transactions) {
    history.push_back({done(1 + std::ssize(history), 100 + std::ssize(history)), steps});
  }
  return history;
}

std::string judge(const History& history, RealTime real_time = RealTime::kTotal) {
  return kinds(check_lists(history, real_time));
}

// Snapshot isolation, in which the first to commit wins; or that with one part left out.
class Model {
 public:
  enum class Flaw { kNone, kNoConflicts, kNoSnapshot };

  Model(Flaw flaw, unsigned seed) : flaw_(flaw), random_(seed) {}

  History run() {
    std::array<std::optional<Open>, 4> clients;
    for (Tick tick = 1; tick < 600; ++tick) {
      std::optional<Open>& open = clients[random_() % clients.size()];
      if (!open) {
        open = Open{{{tick}}, lists_, {}};
      } else if (random_() % 4 != 0) {
        step(*open, tick);
      } else {
        commit(*std::exchange(open, std::nullopt), tick);
      }
    }
    ListTransaction& last = history_.emplace_back(ListTransaction{done(1000, 1001)});
    for (int key = 0; key < kKeys; ++key) last.steps.push_back(read(key, lists_[key]));
    return history_;
  }

 private:
  using Lists = std::array<List, kKeys>;

  struct Open {
    ListTransaction transaction;
    Lists snapshot;
    Lists appended;
  };

  static void extend(List& list, const List& more) {
    list.insert(list.end(), more.begin(), more.end());
  }

  void step(Open& open, Tick tick) {
    const int key = static_cast<int>(random_() % kKeys);
    if (random_() % 3 == 0) {
      open.appended[key].push_back(tick);
      return open.transaction.steps.push_back(append(key, tick));
    }
    List list = (flaw_ == Flaw::kNoSnapshot ? lists_ : open.snapshot)[key];
    extend(list, open.appended[key]);
    open.transaction.steps.push_back(read(key, list));
  }

  void commit(Open open, Tick tick) {
    bool conflicts = false;
    for (int key = 0; key < kKeys && flaw_ != Flaw::kNoConflicts; ++key) {
      conflicts |= !open.appended[key].empty() && open.snapshot[key] != lists_[key];
    }
    for (int key = 0; key < kKeys && !conflicts; ++key) extend(lists_[key], open.appended[key]);
    Attempt& attempt = open.transaction.attempt;
    attempt = conflicts ? failed(attempt.start, tick) : done(attempt.start, tick);
    if (random_() % 8 == 0) attempt.outcome = Outcome::kUnknown;
    history_.push_back(open.transaction);
  }

  Flaw flaw_;
  std::mt19937 random_;
  Lists lists_;
  History history_;
};

TEST_CASE("snapshot isolation allows write skew") {
  CHECK(judge(concurrent({{read(kX, {}), append(kY, 1)},
                          {read(kY, {}), append(kX, 2)},
                          {read(kX, {2}), read(kY, {1})}}))
            .empty());
}

TEST_CASE("lists that no order of appends explains") {
  CHECK(judge(concurrent({{read(kX, {1})}})) == "unwritten value");
  CHECK(judge(concurrent({{append(kX, 1)}, {read(kX, {1, 1})}})) == "duplicate");
  CHECK(judge(concurrent({{append(kX, 1)}, {append(kX, 2)}, {read(kX, {1})}, {read(kX, {2})}})) ==
        "incompatible order");
  CHECK(judge({{failed(1, 2), {append(kX, 1)}}, {done(3, 4), {read(kX, {1})}}}) == "G1a");
  CHECK(judge(concurrent({{append(kX, 1), append(kX, 2)}, {read(kX, {1})}})) == "G1b");
}

TEST_CASE("a transaction that contradicts itself") {
  CHECK(judge(concurrent({{append(kX, 1), read(kX, {})}})) == "internal");
  CHECK(judge(concurrent({{append(kX, 1)}, {read(kX, {}), read(kX, {1})}})) == "internal");
  CHECK(judge(concurrent({{append(kX, 1), append(kX, 2), append(kX, 3)}, {read(kX, {2, 1, 3})}})) ==
        "internal");
}

TEST_CASE("each forbidden cycle is found and named") {
  CHECK(judge(concurrent({{append(kX, 1), append(kY, 2)},
                          {append(kX, 3), append(kY, 4)},
                          {read(kX, {1, 3}), read(kY, {4, 2})}})) == "G0");
  CHECK(judge(concurrent({{append(kX, 1), read(kY, {2})}, {append(kY, 2), read(kX, {1})}})) ==
        "G1c");
  CHECK(judge(concurrent(
            {{read(kX, {}), append(kX, 1)}, {read(kX, {}), append(kX, 2)}, {read(kX, {1, 2})}})) ==
        "lost update");
  CHECK(judge(concurrent(
            {{append(kX, 1)}, {read(kX, {1}), append(kY, 2)}, {read(kX, {}), read(kY, {2})}})) ==
        "G-single");
}

TEST_CASE("only plain reads of several shards may see independent writes in opposite orders") {
  History fork = concurrent({{append(kX, 1)},
                             {append(kY, 2)},
                             {read(kX, {1}), read(kY, {})},
                             {read(kX, {}), read(kY, {2})}});
  CHECK(judge(fork) == "G-nonadjacent");
  fork.back().one_snapshot = false;
  CHECK(judge(fork).empty());
}

TEST_CASE("no read may see half a transaction, even one of unknown outcome") {
  CHECK(judge({{unknown(1, 2), {append(kX, 1), append(kY, 2)}},
               {done(3, 4), {read(kX, {1}), read(kY, {})}, false}}) == "fractured read");
}

TEST_CASE("real time orders the operations on a list") {
  const History lost{{done(1, 2), {append(kX, 1)}}, {done(3, 4), {read(kX, {})}}};
  CHECK(judge(lost) == "lost");
  History stale = lost;
  stale.push_back({done(5, 6), {read(kX, {1})}});
  CHECK(judge(stale, RealTime::kByKey) == "stale read");
  stale.front().attempt.outcome = Outcome::kUnknown;
  CHECK(judge(stale).empty());
  stale.push_back({done(7, 8), {read(kX, {})}});
  CHECK(judge(stale, RealTime::kByKey) == "stale read");
}

TEST_CASE("real time orders writes to different lists only under one clock") {
  const History reversed{{done(2, 3), {append(kX, 1)}},
                         {done(4, 5), {append(kY, 2)}},
                         {done(1, 6), {read(kX, {}), read(kY, {2})}},
                         {done(7, 8), {read(kX, {1})}}};
  CHECK(judge(reversed, RealTime::kTotal) == "G-single-realtime");
  CHECK(judge(reversed, RealTime::kByKey).empty());
}

TEST_CASE("a model of snapshot isolation passes, and fails without either of its rules") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    CHECK(judge(Model(Model::Flaw::kNone, seed).run()).empty());
    CHECK_FALSE(judge(Model(Model::Flaw::kNoConflicts, seed).run()).empty());
    CHECK_FALSE(judge(Model(Model::Flaw::kNoSnapshot, seed).run()).empty());
  }
}

}  // namespace
}  // namespace ostraca::test
