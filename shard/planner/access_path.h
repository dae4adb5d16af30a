#pragma once

#include "shard/planner/plan.h"

namespace ostraca::shard {

// How queries read one kind of index, beyond what the planner does with any index's plain fields.
struct AccessPath {
  std::string_view kind;  // IndexKind::name.
  // Keys of a derived field among which every matching document has one; all() if the filter says
  // nothing. The filter is still applied. An index with derived fields may lack some documents, so
  // it is used only if one of those fields has bounds.
  query::IntervalSet (*bounds)(const Index& index, std::size_t field,
                               const query::Filter& filter) = nullptr;
  // The plan for a search that cannot run without such an index ($text, $near), and nothing for any
  // other search. It is asked first, whatever the hint, and throws if no index will do.
  std::optional<Plan> (*required_plan)(const Collection& collection,
                                       const RecordSearch& search) = nullptr;
};

const AccessPath* find_access_path(const Index& index);
std::optional<Plan> required_plan(const Collection& collection, const RecordSearch& search);

// Whether it is ready, is not hidden, and is not a partial index that lacks some of the matches.
bool is_usable(const Index& index, const query::Filter& filter);

}  // namespace ostraca::shard
