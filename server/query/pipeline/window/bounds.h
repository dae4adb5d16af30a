#pragma once

#include <optional>

#include "server/query/pipeline/time_unit.h"

namespace ostraca::query {
class SortPattern;
}

namespace ostraca::query::window {

// Where a window lies around its document: by default, over the whole partition.
struct Bounds {
  // Throws MongoDB's errors. `sort` is the stage's, or null.
  static Bounds parse(Value spec, const SortPattern* sort, const Environment& environment);

  // Whether documents only ever enter the window.
  bool only_grows() const { return lower.get().is_missing(); }
  bool is_whole() const { return only_grows() && upper.get().is_missing(); }
  // Throws unless a document may have this value in its sortBy field.
  void require_position(Value position) const;
  // Where a bound of a range lies for the document at `position`.
  Value edge(Value position, Value offset, Arena& arena) const;

  bool is_range = false;  // The sortBy field's values are read.
  OwnedValue lower;       // Both are inclusive offsets, or missing for no bound.
  OwnedValue upper;
  // Else it counts documents. Even in a range, "current" is the document and not its ties.
  bool lower_is_value = false;
  bool upper_is_value = false;
  std::optional<TimeUnit> unit;
};

}  // namespace ostraca::query::window
