#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/query/join/join_plan.h"
#include "server/query/join/join_table.h"
#include "server/query/pipeline/subquery.h"

namespace ostraca::query {

// The query that gives one document's result by itself. Without a document its variables are
// missing, which is enough to check it.
std::unique_ptr<Subquery> make_join_query(const JoinSpec& spec,
                                          std::optional<DocumentView> document);

// Finds each row's foreign documents: from a table that serves many rows where the plan and the
// memory allow, and otherwise by a query. The spec and the plan must outlive it.
class Join {
 public:
  // `needed` is of the foreign documents.
  Join(const JoinSpec& spec, const std::optional<JoinPlan>& plan, NeededFields needed);

  // The result of the first of the rows, until the next call, which must be for the next row.
  Source& open(std::span<const Row> rows);

 private:
  // Returns false if the table cannot answer for this document.
  bool for_each_key(DocumentView document, FunctionRef<void(Value)> visit);
  bool load(std::span<const Row> rows);
  bool find_candidates(DocumentView document);
  void parse_own_stages(std::optional<DocumentView> document);

  const JoinSpec& spec_;
  const JoinPlan* plan_;
  NeededFields needed_;
  std::optional<JoinTable> table_;
  std::size_t covered_rows_ = 0;  // Of those to come.
  std::vector<std::uint32_t> candidates_;
  Arena scratch_;

  Environment own_environment_;
  Stages own_stages_;
  std::unique_ptr<Subquery> query_;
  std::unique_ptr<Source> result_;
};

}  // namespace ostraca::query
