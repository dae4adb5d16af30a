#include "shard/planner/key_ranges.h"

namespace ostraca::shard {

void search_key_ranges(const ReadView& view, const Index& index, const cluster::KeyRanges& ranges,
                       FunctionRef<void(RecordStream)> visit) {
  if (view.entry.collection->series) {
    const std::shared_ptr<const Placement>& placement = view.entry.placement;
    const Ownership inside({placement, &*placement->key},
                           std::make_shared<cluster::KeyRanges>(ranges));
    return visit(find_records(view.snapshot, view.entry.collection, {.ownership = inside}));
  }
  for (const cluster::KeyRange& range : ranges.ranges()) {
    visit(find_records_in_range(view.snapshot, view.entry.collection, index, range.min, range.max));
  }
}

}  // namespace ostraca::shard
