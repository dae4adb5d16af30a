#include "shard/index/dependence.h"

#include <algorithm>

#include "server/query/match/filter.h"
#include "server/query/match/predicate.h"
#include "server/query/needed_fields.h"
#include "shard/catalog/index_kind.h"
#include "shard/index/entries.h"

namespace ostraca::shard {
namespace {

bool filter_depends_on(const Index& index, MayChange may_change) {
  const auto reads_changed = [may_change](const query::Predicate& test) {
    return !test.has_path() || may_change(test.path);
  };
  return index.partial_filter && !index.partial_filter->empty() &&
         query::any_leaf(*index.partial_filter->root(), reads_changed);
}

auto leads_to(const LongArray& array) {
  return [&array](const query::FieldPath& path) {
    return query::paths_overlap(path.dotted(), array.path);
  };
}

// Whether each of the array's elements gives keys by itself, whatever its place and its neighbours.
bool takes_elements_singly(const Index& index, const LongArray& array) {
  if (index.key_maker || filter_depends_on(index, leads_to(array))) return false;
  const std::size_t depth = std::ranges::count(array.path, '.') + 1;
  return std::ranges::all_of(index.paths, [&](const query::FieldPath& path) {
    if (!leads_to(array)(path) || path.size() == depth) return true;
    return path.size() > depth && path.position(depth) == query::kNoPosition;
  });
}

// With the array empty, the keys show what all of its elements' keys have in common.
bool has_same_keys(const Index& index, const RecordId& id, DocumentView before,
                   DocumentView after) {
  IndexKeys old_keys;
  IndexKeys new_keys;
  try {
    old_keys.compute(index, id, before);
    new_keys.compute(index, id, after);
  } catch (const Error&) {
    return false;
  }
  return std::ranges::equal(old_keys.keys(), new_keys.keys()) &&
         old_keys.value() == new_keys.value();
}

}  // namespace

bool depends_on(const Index& index, MayChange may_change) {
  if (filter_depends_on(index, may_change)) return true;
  if (index.key_maker) return index.key_maker->depends_on(may_change);
  return std::ranges::any_of(index.paths, may_change);
}

bool reads_array(const Index& index, const LongArray& array) {
  return depends_on(index, leads_to(array));
}

void add_needed_fields(const Index& index, query::NeededFields& needed) {
  if (index.key_maker) return needed.add_everything();
  if (index.partial_filter) index.partial_filter->add_needed_fields(needed);
  for (const query::FieldPath& path : index.paths) needed.add(path.before_position());
}

bool indexes_can_follow(const Collection& collection, const RecordId& id, const Head& before,
                        const Head& after, MayChange may_change) {
  return std::ranges::all_of(collection.indexes, [&](const Index& index) {
    if (!depends_on(index, may_change)) return true;
    const auto is_read = [&index](const LongArray& array) { return reads_array(index, array); };
    const auto read = std::ranges::find_if(before.arrays, is_read);
    if (read == before.arrays.end()) return true;
    return std::none_of(read + 1, before.arrays.end(), is_read) &&
           takes_elements_singly(index, *read) &&
           has_same_keys(index, id, before.skeleton, after.skeleton);
  });
}

}  // namespace ostraca::shard
