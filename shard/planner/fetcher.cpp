#include "shard/planner/fetcher.h"

#include <algorithm>

namespace ostraca::shard {

bool Fetcher::accept_segmented(DocumentView& document) {
  if (!filter_needs_) filter_.add_needed_fields(filter_needs_.emplace());
  context_.missed_cache |= reader_.missed_cache();
  document = reader_.with(*filter_needs_);
  if (!filter_.matches(document)) return false;
  const auto has_all = [this](const LongArray& array) {
    return filter_needs_->needs_elements(array.path) && !filter_needs_->windows(array.path);
  };
  if (!std::ranges::all_of(reader_.head().arrays, has_all))
    document = reader_.with(context_.needed);
  return true;
}

}  // namespace ostraca::shard
