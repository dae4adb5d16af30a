#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proto/compare.h"

namespace ostraca::query {

// Different values, in ascending order. It refers to their bytes.
class ValueSet {
 public:
  // Of equal values, such as 1 and 1.0, it keeps the first.
  ValueSet(std::vector<Value> values, const Collator* collator);

  std::span<const Value> values() const { return values_; }
  // The place of an equal value in values().
  std::optional<std::size_t> find(Value value) const;
  bool contains(Value value) const { return find(value).has_value(); }

 private:
  std::vector<Value> values_;
  const Collator* collator_;
};

std::vector<Value> elements_of(DocumentView array);

}  // namespace ostraca::query
