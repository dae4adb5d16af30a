#include "tests/faults/nemesis.h"

#include <fmt/chrono.h>

#include <thread>

namespace ostraca::test {
namespace {

// Either side of the time that an election takes.
constexpr int kMostFaultMillis = 2400;
constexpr int kMostCalmMillis = 1200;
constexpr int kFaultsAtOnce[] = {1, 1, 1, 2, 2, 3};

}  // namespace

Set& Strike::any_set() { return testbed.sets()[random() % testbed.sets().size()]; }

Node& Strike::any_of(const std::vector<Node*>& nodes) { return *nodes[random() % nodes.size()]; }

Node& Strike::any_node() { return testbed.nodes()[random() % testbed.nodes().size()]; }

Node& Strike::victim() {
  // The same numbers are drawn whoever is primary, so that the rest of the schedule stays.
  Node& fallback = any_node();
  const Set& set = any_set();
  Node* primary = below(random, 4) == 0 ? nullptr : set.find_primary();
  return primary == nullptr ? fallback : *primary;
}

void Strike::pause(int most_millis) {
  std::this_thread::sleep_for(std::chrono::milliseconds(below(random, most_millis)));
}

void Strike::describe(const std::string& what) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const auto of_day = std::chrono::floor<std::chrono::milliseconds>(now % std::chrono::days(1));
  schedule.push_back(fmt::format("{:%T} {}", of_day, what));
}

void make_trouble(Strike& strike, Run& run, std::span<const Fault* const> faults,
                  std::chrono::steady_clock::time_point end) {
  while (!faults.empty() && std::chrono::steady_clock::now() < end) {
    strike.pause(kMostCalmMillis);
    for (int left = kFaultsAtOnce[strike.random() % std::size(kFaultsAtOnce)]; left > 0; --left) {
      const Fault& fault = *faults[strike.random() % faults.size()];
      strike.describe(fmt::format("{}:", fault.name));
      run.count(fmt::format("fault: {}", fault.name));
      fault.strike(strike);
      strike.pause(left == 1 ? kMostFaultMillis : kMostFaultMillis / 4);
    }
    strike.describe("heal");
    strike.testbed.heal();
  }
  std::this_thread::sleep_until(end);
}

}  // namespace ostraca::test
