#include "shard/planner/search_plans.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/geo/near.h"
#include "server/query/geo/region.h"
#include "server/query/match/searches.h"
#include "shard/catalog/geo_index.h"
#include "shard/planner/entry_walk.h"

namespace ostraca::shard {
namespace {

using query::Predicate;
using query::Test;
using query::geo::Square;
using Ranges = std::optional<std::vector<query::geo::CellRange>>;

// Empty if the predicate does not confine the places at the path.
Ranges ranges_for(const Predicate& predicate, std::string_view path,
                  const std::optional<Square>& square) {
  const std::string_view tested = predicate.path.dotted();
  switch (predicate.test) {
    case Test::kGeoWithin:
    case Test::kGeoIntersects: {
      if (tested != path) return std::nullopt;
      const auto& region = std::get<std::shared_ptr<const query::geo::Region>>(predicate.prepared);
      return square ? region->cover(*square) : region->cover_sphere();
    }
    case Test::kElemMatchFields:
      if (tested == path || !query::is_within(path, tested)) return std::nullopt;
      return ranges_for(predicate.children.front(), path.substr(tested.size() + 1), square);
    case Test::kAnd:
      for (const Predicate& child : predicate.children) {
        if (Ranges ranges = ranges_for(child, path, square)) return ranges;
      }
      return std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

query::IntervalSet cell_bounds(const Index& index, std::size_t field, const query::Filter& filter) {
  const Ranges ranges =
      filter.empty() ? Ranges()
                     : ranges_for(*filter.root(), index.paths[field].dotted(), square_of(index));
  if (!ranges) return query::IntervalSet::all();
  std::vector<query::Interval> intervals;
  for (const auto [first, last] : *ranges) {
    intervals.emplace_back(query::Interval::End{cell_key(first)},
                           query::Interval::End{cell_key(last)});
  }
  return query::IntervalSet(std::move(intervals));
}

}  // namespace ostraca::shard
