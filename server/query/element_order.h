#pragma once

#include <vector>

#include "proto/compare.h"
#include "server/query/field_path.h"

namespace ostraca::query {

// The order that $sortArray and the $sort of a $push give to an array: by whole elements, or by
// fields of theirs. Unlike a query's sort, it takes arrays whole, and enters them only by position.
class ElementOrder {
 public:
  // Whether `spec` is 1, -1, or a document of one or more paths that each have 1 or -1.
  static bool is_valid(Value spec);
  ElementOrder(Value valid_spec, const Collator* collator);

  int operator()(Value left, Value right) const;

 private:
  struct Field {
    FieldPath path;
    bool ascending;
  };

  const Collator* collator_;
  bool whole_ascending_ = true;
  std::vector<Field> fields_;
};

}  // namespace ostraca::query
