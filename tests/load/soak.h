#pragma once

#include <span>
#include <string_view>

#include "tests/load/verdict.h"
#include "tests/load/work.h"

namespace ostraca::test {

// One kind of work that the soak repeats. Taken together they leave the data at a steady size.
struct Activity {
  std::string_view name;
  double per_second;
  // Creates what it needs through a router, and gives its step.
  Pacer::Step (*prepare)(Client& client, const Server& router);
};

std::span<const Activity> soak_activities();

// Returns whether everything levelled off.
bool soak(Seconds length);

}  // namespace ostraca::test
