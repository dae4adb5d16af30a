#include "server/query/match/conjunction.h"

#include <utility>

#include "server/query/match/predicate.h"

namespace ostraca::query {

Filter conjunction(std::span<const Filter> filters) {
  if (filters.size() == 1) return filters.front();
  Predicate all{.test = Test::kAnd};
  for (const Filter& filter : filters) {
    if (!filter.empty()) all.children.push_back(*filter.root());
  }
  return Filter(std::move(all));
}

}  // namespace ostraca::query
