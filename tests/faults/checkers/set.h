#pragma once

#include <map>
#include <optional>

#include "tests/faults/checkers/history.h"

namespace ostraca::test {

// Each element is added at most once, and removed at most once.
struct SetHistory {
  struct Element {
    Attempt add;
    Attempt remove;
    std::optional<std::int64_t> unique_key;  // No two that share one may be present.
  };
  struct Read {
    Attempt attempt;
    std::vector<std::int64_t> elements;
  };

  std::map<std::int64_t, Element> elements;
  std::vector<Read> reads;  // Of the whole set; only those that succeeded.
};

// A read has each element once, with every change that was acknowledged or seen before it began,
// and none that failed.
Anomalies check_set(const SetHistory& history);

// A counter starts at 0.
struct CounterOperation {
  Attempt attempt;
  bool increments = false;
  std::optional<std::int64_t> value;  // What it read, or what it made.
};

// Each increment counts once if it was acknowledged, and at most once if its outcome is unknown.
Anomalies check_counter(const std::vector<CounterOperation>& history);

}  // namespace ostraca::test
