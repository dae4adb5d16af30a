#pragma once

#include <cstdlib>

namespace ostraca::test {

// A random test runs its first seeds, or as many as OSTRACA_TEST_SEEDS says.
inline int seeds(int usual) {
  const char* asked = std::getenv("OSTRACA_TEST_SEEDS");
  return asked != nullptr ? std::atoi(asked) : usual;
}

}  // namespace ostraca::test
