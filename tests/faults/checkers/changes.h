#pragma once

#include <span>

#include "tests/faults/checkers/history.h"

namespace ostraca::test {

// A plain write or a transaction. Each change to a document has a mark that no other has.
struct MarkedWrite {
  Attempt attempt;
  std::vector<std::int64_t> marks;
};

struct ChangeEvent {
  std::int64_t mark = 0;
  std::int64_t document = 0;
  std::int64_t version = 0;  // Counts the document's changes, from 1.
  std::uint64_t time = 0;
  std::string token;
};

// What one client was given, over all its resumptions, from before the first write.
struct ChangeStream {
  std::vector<ChangeEvent> events;
  bool complete = true;  // It was followed beyond the last acknowledged write.
};

// Every stream has each acknowledged change once and none that failed, a document's changes in
// order, and a transaction's all at one time. All have the same events in the same order.
Anomalies check_changes(std::span<const MarkedWrite> writes, std::span<const ChangeStream> streams);

}  // namespace ostraca::test
