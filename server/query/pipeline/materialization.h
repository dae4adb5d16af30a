#pragma once

#include <span>
#include <vector>

#include "server/query/pipeline/materializable.h"
#include "server/query/pipeline/pipeline.h"

namespace ostraca::query {

struct GroupSpec;

// The part of a materialized view that writes keep up: its stages up to the $group, ready to run on
// one document at a time. Immutable, and usable from several threads.
class Materialization {
 public:
  // Where one output of the $group comes from: a position in sums() or in orders().
  struct Use {
    Keeping keeping;
    std::size_t column;
  };

  // `stages` ends with the $group, and why_not_materializable() has nothing against it.
  Materialization(DocumentView stages, DocumentView collation, CooperateHook cooperate);
  Materialization(const Materialization&) = delete;
  Materialization& operator=(const Materialization&) = delete;

  DocumentView stages() const { return stages_; }
  const Collator* collator() const { return environment_.collator; }
  const GroupSpec& group() const { return *group_; }
  const NeededFields& needed() const { return needed_; }  // Of a source document.
  bool unwinds() const { return unwinds_; }

  // What is kept, as positions in the $group's outputs. Outputs with the same input share one.
  std::span<const std::size_t> sums() const { return sums_; }
  std::span<const std::size_t> orders() const { return orders_; }
  std::span<const Use> uses() const { return uses_; }  // One for each output.

  // Visits the rows that the $group gets from a document. Throws what the stages throw, and
  // Error(BSONObjectTooLarge) if it unwinds into more than a write should wait for.
  void for_each_row(DocumentView document, FunctionRef<void(DocumentView)> visit) const;

 private:
  void assign_columns();
  void run(DocumentView row, FunctionRef<void(DocumentView)> visit) const;
  void unwind(std::size_t first, DocumentView row, FunctionRef<void(DocumentView)> visit) const;

  Document stages_;
  Environment environment_;
  Pipeline pipeline_;
  std::span<const std::shared_ptr<const Stage>> leading_;  // Between the scan and the $group.
  std::vector<NeededFields> needed_after_;                 // Each of those.
  const GroupSpec* group_;
  NeededFields needed_;
  bool unwinds_;
  std::vector<std::size_t> sums_;
  std::vector<std::size_t> orders_;
  std::vector<Use> uses_;
};

}  // namespace ostraca::query
