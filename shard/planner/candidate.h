#pragma once

#include "server/query/match/bounds.h"
#include "shard/planner/plan.h"

// A plan that reads one index, and the rules that make one. None of them reads data.
namespace ostraca::shard {

inline bool has_bit(std::uint32_t bits, std::size_t position) {
  return (bits >> position & 1) != 0;
}

// Each has a cursor open for as long as the query runs.
inline constexpr std::size_t kMaxMergedScans = 200;

struct Candidate {
  Plan plan;
  std::uint32_t bounded_fields = 0;  // A bit for each.
  std::size_t point_fields = 0;      // The leading fields that are bound to single values.
  std::size_t seek_fields = 0;       // Those, and the next if it has bounds: they narrow the scan.

  const IndexAccess& access() const { return plan.indexes.front(); }
  const Index& index() const { return *access().index; }
};

// candidate.cpp

query::Bounds field_bounds(const Index& index, std::size_t field, const query::Filter& filter);
// Reads the index within the bounds that `bounds_of` gives each field, whether or not that finds
// every match.
Candidate bound_index(const Index& index, const RecordSearch& search,
                      FunctionRef<query::Bounds(std::size_t)> bounds_of);
Candidate bound_index(const Index& index, const RecordSearch& search);
// Adds the ways in which a usable index both helps the search and finds every match.
void add_candidates(const Index& index, const RecordSearch& search, std::vector<Candidate>& out);

// wildcard_candidates.cpp

void add_wildcard_candidates(const Index& index, const RecordSearch& search,
                             std::vector<Candidate>& out);

// index_order.cpp

// For a plan with one access: sets `sorted`, and the direction. It may split the access by the
// values of its leading fields, into several whose merger has the order.
void arrange_order(Plan& plan, const RecordSearch& search);

// coverage.cpp

// For a plan of index accesses: works out how much of its work the keys alone can do.
void arrange_coverage(Plan& plan, const RecordSearch& search);

// hints.cpp

// Null for {$natural: ...}. Throws unless the hint names exactly one index.
const Index* hinted_index(const Collection& collection, Value hint);
// Serves the search's `min` and `max`.
Plan key_range_plan(const Collection& collection, const RecordSearch& search);

}  // namespace ostraca::shard
