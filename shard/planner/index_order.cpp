#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/candidate.h"

namespace ostraca::shard {
namespace {

// The field's key is the document's one value, so that the index has the documents in its order.
bool is_orderly(const Index& index, std::size_t field, const query::FieldPath& path) {
  return index.paths[field] == path && !index.fields[field].hashed &&
         !index.fields[field].derived && !index.is_multikey(field);
}

bool is_constant(const IndexAccess& access, const query::FieldPath& path) {
  for (std::size_t field = 0; field < access.bounds.size(); ++field) {
    if (access.is_point(field) && is_orderly(*access.index, field, path)) return true;
  }
  return false;
}

// The direction in which the scan gives that order, if there is one.
std::optional<Direction> direction_for(const IndexAccess& access, const query::SortPattern& sort) {
  const Index& index = *access.index;
  std::optional<Direction> direction;
  std::size_t field = 0;
  for (std::size_t position = 0; position < sort.size(); ++position) {
    const query::FieldPath& path = sort.paths()[position];
    if (is_constant(access, path)) continue;
    while (access.is_point(field)) ++field;
    if (field == index.fields.size() || !is_orderly(index, field, path)) return std::nullopt;
    const bool same = index.fields[field].direction == sort.direction(position);
    const Direction needed = same ? Direction::kAscending : Direction::kDescending;
    if (direction.value_or(needed) != needed) return std::nullopt;
    direction = needed;
    ++field;
  }
  return direction.value_or(Direction::kAscending);
}

// An access for each of the field's values in each of these.
std::vector<IndexAccess> split(const std::vector<IndexAccess>& accesses, std::size_t field) {
  std::vector<IndexAccess> parts;
  for (const IndexAccess& access : accesses) {
    for (const query::Interval& point : access.bounds[field].intervals()) {
      parts.emplace_back(access).bounds[field] = query::IntervalSet({point});
    }
  }
  return parts;
}

}  // namespace

void arrange_order(Plan& plan, const RecordSearch& search) {
  IndexAccess& whole = plan.indexes.front();
  if (search.collator != whole.index->collator) return;
  std::optional<Direction> direction = direction_for(whole, *search.sort);
  if (direction) {
    whole.direction = *direction;
    plan.sorted = true;
    return;
  }
  std::vector<IndexAccess> parts{whole};
  for (std::size_t field = 0; !direction; ++field) {
    if (field == whole.bounds.size() || !whole.bounds[field].only_points()) return;
    if (parts.size() * whole.bounds[field].intervals().size() > kMaxMergedScans) return;
    parts = split(parts, field);
    direction = direction_for(parts.front(), *search.sort);
  }
  for (IndexAccess& part : parts) part.direction = *direction;
  plan.indexes = std::move(parts);
  plan.sorted = true;
  plan.merge_order = search.sort;
}

}  // namespace ostraca::shard
