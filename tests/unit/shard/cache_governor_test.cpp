#include "shard/storage/cache_governor.h"

#include <catch2/catch_test_macros.hpp>

namespace ostraca::shard {
namespace {

std::size_t capacity_beside(std::size_t others, std::size_t cached) {
  return CacheGovernor::choose_capacity(
      {.setting = 1200, .full_cache = 600, .cached = cached, .resident = others + cached});
}

TEST_CASE("the cache gets what the rest of the process leaves of the memory setting") {
  CHECK(capacity_beside(100, 0) == 600);
  CHECK(capacity_beside(400, 600) == 600);
  CHECK(capacity_beside(700, 600) == 300);
  CHECK(capacity_beside(700, 50) == 300);
  CHECK(capacity_beside(5000, 600) == 100);
}

}  // namespace
}  // namespace ostraca::shard
