#include "shard/planner/index_bounds.h"

#include <algorithm>

namespace ostraca::shard {

IndexBounds::IndexBounds(const Index& index, std::span<const query::IntervalSet> fields)
    : lower_(table_prefix(index.table)), upper_(lower_) {
  if (fields.empty()) {
    upper_ = table_end(index.table);
    return;
  }
  fields_.resize(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Field& field = fields_[i];
    field.direction = index.fields[i].direction;
    field.ranges.reserve(fields[i].intervals().size());
    for (const query::Interval& interval : fields[i].intervals()) {
      if (interval.is_point()) {
        std::string key = interval.start();
        if (field.direction == Direction::kDescending) invert_key(key);
        field.ranges.push_back({key, key + kAfterAnyField, true});
      } else {
        auto [start, stop] = interval.keys(field.direction);
        field.ranges.push_back({std::move(start), std::move(stop), false});
      }
    }
    if (field.direction == Direction::kDescending) std::ranges::reverse(field.ranges);
  }
  append_start(lower_, 0, fields_[0].ranges.front());
  append_stop(upper_, 0, fields_[0].ranges.back());

  const auto leading = fields.first(fields.size() - 1);
  has_short_gaps_ = !std::ranges::all_of(leading, &query::IntervalSet::only_points);
  if (fields_.back().ranges.size() == 1 &&
      std::ranges::all_of(leading, &query::IntervalSet::is_point)) {
    fields_.clear();
  }
}

void IndexBounds::append_start(std::string& key, std::size_t field, const Range& range) const {
  key += range.start;
  if (range.is_point && field + 1 < fields_.size()) {
    append_start(key, field + 1, fields_[field + 1].ranges.front());
  }
}

void IndexBounds::append_stop(std::string& key, std::size_t field, const Range& range) const {
  if (range.is_point && field + 1 < fields_.size()) {
    key += range.start;
    append_stop(key, field + 1, fields_[field + 1].ranges.back());
  } else {
    key += range.stop;
  }
}

IndexBounds::Verdict IndexBounds::check(std::string_view key, Direction direction,
                                        std::string& target) const {
  std::size_t offset = kTablePrefixSize;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const std::vector<Range>& ranges = fields_[i].ranges;
    const std::string_view rest = key.substr(offset);
    const auto above = std::ranges::partition_point(
        ranges, [rest](const Range& range) { return range.stop <= rest; });
    if (above != ranges.end() && above->start <= rest) {
      if (i + 1 < fields_.size()) offset += key_field_size(rest, fields_[i].direction);
      continue;
    }

    // With no range left for this field, the scan leaves the values of the fields before it.
    const bool ascending = direction == Direction::kAscending;
    const bool none_left = above == (ascending ? ranges.end() : ranges.begin());
    if (none_left && i == 0) return Verdict::kPastEnd;
    target.assign(key.substr(0, offset));
    if (none_left) {
      if (ascending) target += kAfterAnyField;
    } else if (ascending) {
      append_start(target, i, *above);
    } else {
      append_stop(target, i, *(above - 1));
    }
    return Verdict::kSeek;
  }
  return Verdict::kInside;
}

}  // namespace ostraca::shard
