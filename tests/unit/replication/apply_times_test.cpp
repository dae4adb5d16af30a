#include "shard/replication/apply_times.h"

#include <catch2/catch_test_macros.hpp>

namespace ostraca::replication {
namespace {

TEST_CASE("a write after a pause is not as old as the pause") {
  ApplyTimes times;
  CHECK(times.age(1, 500) == 0);
  times.note(1, 1000);
  times.note(2, 11'000);
  CHECK(times.age(2, 11'003) == 3);
  CHECK(times.age(2, 10'990) == 0);
  CHECK(times.age(1, 11'003) == 10'003);
}

TEST_CASE("ages stay within a few percent over a long log") {
  constexpr Millis kLast = 500'000;
  constexpr Millis kGap = 10;
  ApplyTimes times;
  for (Millis i = 1; i <= kLast; ++i) times.note(static_cast<Index>(i), i * kGap);
  for (Millis behind = 1; behind < kLast; behind *= 3) {
    const Millis age = times.age(static_cast<Index>(kLast - behind), kLast * kGap);
    CHECK(age >= behind * kGap);
    CHECK(age <= behind * kGap * 105 / 100);
  }
}

}  // namespace
}  // namespace ostraca::replication
