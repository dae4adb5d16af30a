#include "shard/storage/table_ranges.h"

#include <algorithm>

#include "proto/leading_word.h"

namespace ostraca::shard {

bool is_empty(const Snapshot& snapshot, TableId table) {
  return !snapshot.scan(table_prefix(table), table_end(table))->valid();
}

TableRanges::TableRanges(const Snapshot& snapshot, TableId table)
    : table_(table), prefix_(table_prefix(table)) {
  const auto first = snapshot.scan(prefix_, table_end(table));
  const auto last = snapshot.scan(prefix_, table_end(table), Direction::kDescending);
  if (!first->valid() || !last->valid()) return;
  const std::string_view low = first->key();
  prefix_.assign(low.begin(), std::ranges::mismatch(low, last->key()).in1);
  first_ = leading_word(low.substr(prefix_.size()));
  last_ = leading_word(last->key().substr(prefix_.size()));
}

std::string TableRanges::start(std::size_t range, std::size_t count) const {
  if (range == 0) return table_prefix(table_);
  if (range == count) return table_end(table_);
  std::string key = prefix_;
  append_record_id(key, RecordId{first_ + (last_ - first_) / count * range});
  return key;
}

}  // namespace ostraca::shard
