#include "server/query/sum.h"

#include <fmt/core.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "proto/decimal.h"
#include "proto/json.h"

namespace ostraca::query {
namespace {

using Limits = std::numeric_limits<double>;

OwnedValue decimal_of(std::string_view text) { return OwnedValue(decimal::parse(text).value()); }

bool totals(std::initializer_list<Value> terms, Value expected) {
  Sum sum;
  for (const Value term : terms) sum.add(term);
  Arena arena;
  UNSCOPED_INFO(describe(sum.total(arena)));
  return sum.total(arena).identical(expected);
}

TEST_CASE("a sum is rounded once, to the nearest") {
  CHECK(totals({1e100, 1.0, 1e-100, -1e100, -1.0}, 1e-100));
  CHECK(totals({Limits::max(), Limits::max(), -Limits::max()}, Limits::max()));
  CHECK(totals({Limits::max(), Limits::max()}, Limits::infinity()));
  CHECK(totals({1.0, 0x1p-53}, 1.0));
  CHECK(totals({1.0, 0x1p-53, Limits::denorm_min()}, 1.0 + 0x1p-52));
  CHECK(totals({INT64_MAX, INT64_MAX, -0x1p64}, -2.0));
  CHECK(
      totals({decimal_of("1E+40"), decimal_of("0.50"), decimal_of("-1E+40")}, decimal_of("0.50")));
  CHECK(totals({decimal_of("1E+34"), decimal_of("5"), decimal_of("1E-90")},
               decimal_of("1.000000000000000000000000000000001E+34")));
  CHECK(totals({decimal_of("9E+6144"), decimal_of("9E+6144")}, decimal_of("Infinity")));
  CHECK(totals({Limits::infinity(), decimal_of("-Infinity")}, decimal_of("NaN")));
  CHECK(totals({Limits::quiet_NaN(), decimal_of("-NaN"), decimal_of("NaN")}, decimal_of("-NaN")));
  CHECK(totals({decimal_of("NaN"), decimal_of("-NaN")}, decimal_of("NaN")));
}

OwnedValue draw(std::mt19937_64& random) {
  const auto small = static_cast<std::int32_t>(random() % 2001) - 1000;
  const auto scale = static_cast<int>(random() % 2000) - 1000;
  switch (random() % 16) {
    case 0: return decimal_of(fmt::format("{}E{}", small, scale / 20));
    case 1: return OwnedValue(scale < 0 ? Limits::quiet_NaN() : small * Limits::infinity());
    case 2:
    case 3: return OwnedValue(static_cast<std::int64_t>(random()));
    case 4:
    case 5: return OwnedValue(std::ldexp(small / 3.0, scale));
    default: return OwnedValue(scale < 0 ? Value(small) : Value(small / 7.0));
  }
}

TEST_CASE("a sum depends only on the terms that are in it") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<OwnedValue> terms(1 + random() % 12);
    for (OwnedValue& term : terms) term = draw(random);
    Sum expected;
    for (const OwnedValue& term : terms) expected.add(term);

    std::ranges::shuffle(terms, random);
    Sum parts[3];
    for (const OwnedValue& term : terms) {
      const OwnedValue visitor = draw(random);
      parts[random() % 3].add(visitor);
      parts[random() % 3].add(term);
      parts[random() % 3].remove(visitor);
    }
    Sum merged;
    for (const Sum& part : parts) {
      Builder saved;
      part.save(saved);
      merged.add_saved(saved.finish_view());
    }
    Arena arena;
    REQUIRE(merged.total(arena).identical(expected.total(arena)));
    for (const OwnedValue& term : terms) merged.remove(term);
    REQUIRE(merged.empty());
  }
}

}  // namespace
}  // namespace ostraca::query
