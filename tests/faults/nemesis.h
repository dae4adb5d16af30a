#pragma once

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "tests/faults/testbed.h"

namespace ostraca::test {

// What a fault has to work with. It tells what it did by describe().
struct Strike {
  Set& any_set();
  Node& any_of(const std::vector<Node*>& nodes);
  Node& any_node();
  // A primary more often than not, and otherwise any node.
  Node& victim();
  void pause(int most_millis);
  void describe(const std::string& what);

  Testbed& testbed;
  Random& random;
  std::vector<std::string>& schedule;
};

// It lasts until Testbed::heal().
struct Fault {
  const char* name;
  void (*strike)(Strike& strike);
};

std::span<const Fault> all_faults();

// Strikes with one to three of the faults at once, heals them, and so on until `end`.
void make_trouble(Strike& strike, Run& run, std::span<const Fault* const> faults,
                  std::chrono::steady_clock::time_point end);

}  // namespace ostraca::test
