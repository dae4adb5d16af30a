#pragma once

#include <optional>
#include <span>

#include "tests/faults/checkers/history.h"

namespace ostraca::test {

// A read has only `read`, a write only `written`, and a compare-and-set both. One that found
// another value is a read of that. A register starts at 0, and no value is written twice.
struct RegisterOperation {
  Attempt attempt;
  std::optional<std::int64_t> read;
  std::optional<std::int64_t> written;
};

// Whether one register's history is linearizable. The answer is exact, and since each read names
// its write it takes no search.
Anomalies check_register(std::span<const RegisterOperation> history);

// The version of a document that a session wrote or read. Each write raises it.
struct SessionStep {
  int key = 0;
  std::int64_t version = 0;
  bool wrote = false;
};

// A causal session reads its own writes, and neither reads nor writes behind what it has read.
Anomalies check_session(std::span<const SessionStep> steps);

}  // namespace ostraca::test
