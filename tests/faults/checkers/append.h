#pragma once

#include <optional>
#include <span>

#include "tests/faults/checkers/history.h"

namespace ostraca::test {

// A transaction, or a plain read or write, on lists that start empty. No value is appended twice,
// so the longest read of a list gives the order of its writes.
struct ListTransaction {
  struct Step {
    int key = 0;
    std::optional<std::int64_t> appended;
    std::vector<std::int64_t> list;  // What it read, if it did not append.
  };

  Attempt attempt;
  std::vector<Step> steps;  // The reads of one that failed are judged too.
  // False for a plain read of several shards. That sees whole transactions and is up to date, but
  // two of them may see two independent writes in opposite orders.
  bool one_snapshot = true;
};

// What follows from one operation having ended before another began.
enum class RealTime {
  kByKey,  // The later one sees what the earlier one wrote or saw.
  kTotal,  // Also, nobody sees the later one without the earlier. That takes a single clock.
};

// Checks snapshot isolation. Anomalies have Adya's names where he gave one: G0 is a cycle of
// writes, G1a a read of a failed write, G1b of an intermediate one, G1c a cycle of writes and
// reads, and G-single and G-nonadjacent cycles with one and with several missed writes.
Anomalies check_lists(std::span<const ListTransaction> history, RealTime real_time);

}  // namespace ostraca::test
