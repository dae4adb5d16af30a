#include "server/query/match/value_set.h"

#include <algorithm>

#include "server/query/stable_sort.h"

namespace ostraca::query {
namespace {

// Long lists are mostly of ids, and many of those are integers, which need no call.
int order_of(Value left, Value right, const Collator* collator) {
  if (!left.is_integer() || !right.is_integer()) return compare(left, right, collator);
  return static_cast<int>(left.as_long() > right.as_long()) -
         static_cast<int>(left.as_long() < right.as_long());
}

}  // namespace

ValueSet::ValueSet(std::vector<Value> values, const Collator* collator)
    : values_(std::move(values)), collator_(collator) {
  stable_sort_by(values_,
                 [collator](Value left, Value right) { return order_of(left, right, collator); });
  const auto same = [collator](Value left, Value right) {
    return order_of(left, right, collator) == 0;
  };
  values_.erase(std::unique(values_.begin(), values_.end(), same), values_.end());
}

std::optional<std::size_t> ValueSet::find(Value value) const {
  std::size_t low = 0;
  std::size_t high = values_.size();
  while (low < high) {
    const std::size_t middle = (low + high) / 2;
    const int order = order_of(value, values_[middle], collator_);
    if (order == 0) return middle;
    if (order < 0) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return std::nullopt;
}

std::vector<Value> elements_of(DocumentView array) {
  std::vector<Value> values;
  for (const Element& element : array) values.push_back(element.value);
  return values;
}

}  // namespace ostraca::query
