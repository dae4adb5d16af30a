#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "shard/bucket/series.h"
#include "shard/planner/plan.h"

namespace ostraca::shard {

// A conjunct that looks at one field, and may be decided on that field's column.
struct ColumnTest {
  query::Filter filter;
  const query::Predicate& predicate() const { return *filter.root(); }
};

// How much of each series is wanted.
struct SeriesReach {
  Direction order = Direction::kAscending;  // Of time.
  std::optional<std::int64_t> rows;         // No row after so many, in that order, is needed.
};

// A search of a time-series collection, divided by where each part is decided. Immutable.
struct SeriesQuery {
  // Throws as choose_plan() does.
  SeriesQuery(const Snapshot& snapshot, const Collection& collection, const RecordSearch& search);

  // Whether the fields are all within the meta field. No fields at all are.
  bool is_meta(const query::NeededFields& fields) const;
  // The direction of time, if an order is by that after any number of meta fields.
  std::optional<Direction> time_order(const query::SortPattern& sort) const;

  const TimeSeries& definition;

  // For each series.
  Plan series_plan;  // Of the directory.
  Ownership series_ownership;
  const Index* unplanned_hint = nullptr;  // A hinted index that has no meta fields.

  // For each bucket.
  TimeRange times;
  std::vector<ColumnTest> column_tests;

  // For each row.
  query::Filter row_filter;
  Ownership row_ownership;
  query::NeededFields tested_fields;  // What all the tests of columns and rows read.

  query::NeededFields needed;  // Of the rows that are given.
  SeriesReach reach;
};

// A $rand makes an expression differ from row to row, whatever fields it reads.
inline bool may_be_random(DocumentView spec) {
  return spec.bytes().find("$rand") != std::string_view::npos;
}

}  // namespace ostraca::shard
