#include "shard/planner/series_query.h"

#include <algorithm>

#include "server/query/match/bounds.h"
#include "server/query/match/conjunction.h"
#include "server/query/match/predicate.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/candidate.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using query::Test;

// $text and $near go to the directory too, whose planner says if no index can serve them.
bool is_for_series(const SeriesQuery& query, const Filter& conjunct) {
  const Test test = conjunct.root()->test;
  const std::string_view path = conjunct.root()->path.dotted();
  if (test == Test::kNear && !path.empty() && !query.definition.is_meta(path)) {
    unsupported("$near or $geoNear on other than the meta field of a time series");
  }
  if (test == Test::kText || test == Test::kNear) return true;
  query::NeededFields fields;
  conjunct.add_needed_fields(fields);
  const auto varies = [&conjunct](const query::Predicate& leaf) {
    return leaf.test == Test::kSampleRate ||
           (leaf.test == Test::kExpression && may_be_random(conjunct.to_document()));
  };
  return query.is_meta(fields) && !query::any_leaf(*conjunct.root(), varies);
}

// Returns what is left to check of the rows in `times`.
Filter narrow_times(const Filter& filter, const query::FieldPath& path, TimeRange& times) {
  const query::Bounds bounds = query::bounds_for(filter, {path});
  if (bounds.keys.is_all()) return filter;
  const query::IntervalSet dates =
      bounds.keys.intersected(query::IntervalSet({{{Date{INT64_MIN}}, {Date{INT64_MAX}}}}));
  times = {.first = INT64_MAX, .last = INT64_MIN};
  if (dates.empty()) return filter;
  // An end that leaves out the greatest or least date would have left the interval empty.
  const query::Interval::End low = dates.intervals().front().low();
  const query::Interval::End high = dates.intervals().back().high();
  times = {low.value.as_date().millis + (low.inclusive ? 0 : 1),
           high.value.as_date().millis - (high.inclusive ? 0 : 1)};
  return bounds.exact && dates.intervals().size() == 1 ? query::without_path(filter, path) : filter;
}

SeriesReach reach_of(const SeriesQuery& query, const RecordSearch& search) {
  const auto is_meta = [&query](std::string_view path) { return query.definition.is_meta(path); };
  const bool needs_one =
      !search.distinct_paths.empty() && std::ranges::all_of(search.distinct_paths, is_meta);
  const std::optional<Direction> order =
      search.sort == nullptr ? Direction::kAscending : query.time_order(*search.sort);
  if (!order) return {};
  return {*order, needs_one ? 1 : search.limit};
}

}  // namespace

SeriesQuery::SeriesQuery(const Snapshot& snapshot, const Collection& collection,
                         const RecordSearch& search)
    : definition(*collection.series),
      needed(search.needed != nullptr ? *search.needed : query::NeededFields::everything()),
      reach(reach_of(*this, search)) {
  if (search.has_key_range()) unsupported("min or max on a time-series collection");
  if (search.sort != nullptr) search.sort->add_needed_fields(needed);

  std::vector<Filter> of_series;
  std::vector<Filter> of_rows;
  const query::FieldPath time(definition.time_field);
  for (Filter& conjunct : narrow_times(search.filter, time, times).conjuncts()) {
    if (is_for_series(*this, conjunct)) {
      of_series.push_back(std::move(conjunct));
      continue;
    }
    conjunct.add_needed_fields(tested_fields);
    if (conjunct.root()->has_path()) {
      column_tests.push_back({std::move(conjunct)});
    } else {
      of_rows.push_back(std::move(conjunct));
    }
  }
  row_filter = query::conjunction(of_rows);

  query::NeededFields shard_key;
  search.ownership.add_needed_fields(shard_key);
  (is_meta(shard_key) ? series_ownership : row_ownership) = search.ownership;
  row_ownership.add_needed_fields(tested_fields);

  RecordSearch directory{.filter = query::conjunction(of_series),
                         .hint = search.hint,
                         .collator = search.collator,
                         .metadata = search.metadata & ~query::set_of(query::Meta::kRecordId)};
  const Index* hinted = has_hint(search.hint) ? hinted_index(collection, search.hint) : nullptr;
  if (hinted != nullptr && definition.directory.find_index(hinted->name) == nullptr) {
    unplanned_hint = hinted;
    directory.hint = {};
  } else if (hinted != nullptr) {
    directory.hint = hinted->name;
  } else if (has_hint(search.hint) && search.sort == nullptr) {
    const bool forward = search.hint.as_document().front().value.to_long() > 0;
    reach.order = forward ? Direction::kAscending : Direction::kDescending;
  }
  series_plan = choose_plan(snapshot, definition.directory, directory);
}

bool SeriesQuery::is_meta(const query::NeededFields& fields) const {
  const auto within = [this](const std::string& path) { return definition.is_meta(path); };
  return !fields.needs_everything() && std::ranges::all_of(fields.paths(), within);
}

std::optional<Direction> SeriesQuery::time_order(const query::SortPattern& sort) const {
  const std::size_t last = sort.size() - 1;
  const auto within = [this](const query::FieldPath& path) {
    return definition.is_meta(path.dotted());
  };
  if (sort.paths()[last].dotted() != definition.time_field ||
      !std::ranges::all_of(sort.paths().first(last), within)) {
    return std::nullopt;
  }
  return sort.direction(last);
}

}  // namespace ostraca::shard
