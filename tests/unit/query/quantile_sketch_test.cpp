#include "server/query/expression/quantile_sketch.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

namespace ostraca::query {
namespace {

TEST_CASE("a quantile sketch is small and close, however its values are divided") {
  constexpr std::int64_t kCount = 60'000;
  std::mt19937_64 random(1);
  std::lognormal_distribution<double> latency(0, 2);
  std::vector<double> values(kCount);
  for (double& value : values) value = latency(random);

  QuantileSketch whole;
  for (const double value : values) whole.add(value);
  std::ranges::sort(values);
  QuantileSketch parts[3];
  for (std::int64_t index = 0; index < kCount; ++index) {
    parts[index < 100 ? 0 : 1 + index % 2].add(values[index]);
  }
  QuantileSketch merged;
  for (QuantileSketch& part : parts) merged.add_saved(part.save());

  CHECK(whole.byte_size() < values.size() * sizeof(double));
  CHECK(whole.quantile(0) == values.front());
  CHECK(whole.quantile(1) == values.back());
  for (const double fraction : {0.001, 0.25, 0.5, 0.9, 0.999}) {
    const double exact = values[quantile_rank(fraction, kCount)];
    CHECK(merged.quantile(fraction) == whole.quantile(fraction));
    CHECK(std::abs(whole.quantile(fraction) - exact) <= exact / 500);
  }
}

}  // namespace
}  // namespace ostraca::query
