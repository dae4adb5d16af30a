#include "shard/view/rollup_reader.h"

#include <algorithm>

#include "server/net/task.h"

namespace ostraca::shard {

using query::Keeping;

RollupReader::Walk::Walk(RollupReader& reader, std::string_view lower, std::string_view upper,
                         Direction direction)
    : reader_(reader), cursor_(reader.snapshot_.scan(lower, upper, direction)) {}

bool RollupReader::Walk::next() {
  while (cursor_->valid()) {
    net::cooperate();
    key_ = without_slot(cursor_->key());
    tally_ = {};
    for (; cursor_->valid() && without_slot(cursor_->key()) == key_; cursor_->next()) {
      tally_.add_encoded(cursor_->value());
      ++reader_.keys_examined_;
    }
    if (tally_.count > 0) return true;
  }
  return false;
}

std::string RollupReader::start_of(RollupSection section) const {
  std::string key;
  start_key(key, table_, section);
  return key;
}

std::optional<RollupSection> RollupReader::find_gap() {
  std::optional<RollupSection> last;
  Walk walk(*this, start_of(RollupSection::kUncounted), start_of(RollupSection::kGroups));
  while (walk.next()) last = section_of(walk.key());
  return last;
}

// The key of that entry, or empty if there are fewer.
std::string RollupReader::nth_from_end(const std::string& lower, std::string_view upper,
                                       std::int64_t n) {
  for (Walk walk(*this, lower, upper, Direction::kDescending); walk.next();) {
    if ((n -= walk.tally().count) <= 0) return walk.key();
  }
  return {};
}

void RollupReader::visit_deciding(query::Materialization::Use use, std::string_view group,
                                  std::int64_t n,
                                  FunctionRef<void(Value, std::string_view)> visit) {
  std::string start;
  start_entry_key(start, table_, use.column, group);
  const std::string end = start + kAfterAnyField;
  const auto visit_range = [&](std::string_view lower, std::string_view upper, std::int64_t most) {
    for (Walk walk(*this, lower, upper); most > 0 && walk.next();) {
      const std::string_view sort_key =
          through_sort_key(walk.key(), has_positions_).substr(start.size());
      for (auto copies = std::min({walk.tally().count, n, most}); copies > 0; --copies, --most) {
        visit(read_spelling(walk.tally().spelling), sort_key);
      }
    }
  };

  const bool from_end = use.keeping == Keeping::kGreatest || use.keeping == Keeping::kBottom;
  const std::string cut = from_end ? nth_from_end(start, end, n) : std::string();
  if (cut.empty()) return visit_range(start, end, n);
  if (use.keeping == Keeping::kBottom) return visit_range(cut, end, INT64_MAX);
  // Of the values that equal the last to be kept, it is the earliest that stay.
  const std::string ties(through_sort_key(cut, has_positions_));
  visit_range(ties, ties + kAfterAnyField, n);
  if (n > 1) visit_range(ties + kAfterAnyField, end, n);
}

}  // namespace ostraca::shard
