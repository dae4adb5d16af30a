#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "server/query/memory_budget.h"
#include "server/query/spilled_runs.h"

namespace ostraca::query {

// Documents that leave in the order in which they came. If the query may use the disk, they go
// there once half the budget is in use, which leaves the rest to the stage's other needs.
class DocumentQueue {
 public:
  // `owner` is a literal that names the stage in errors. The other two must outlive the queue.
  DocumentQueue(std::string_view owner, MemoryBudget& memory, const Environment& environment)
      : memory_(memory), environment_(environment), newest_(owner, environment) {}

  bool empty() const { return oldest_.empty() && !has_spilled(); }
  void push(DocumentView document);  // Copies it.
  DocumentView front();              // Lasts until pop().
  void pop();

 private:
  bool has_spilled() const { return spilled_count_ > 0; }

  MemoryBudget& memory_;
  const Environment& environment_;
  // In order of age: in memory, in a file that is being read, and in one that is being written.
  std::deque<Document> oldest_;
  std::unique_ptr<Source> file_;
  std::optional<RowReader> file_rows_;
  SpilledRuns newest_;
  std::size_t spilled_count_ = 0;
};

}  // namespace ostraca::query
