#include "server/query/element_order.h"

#include <algorithm>

namespace ostraca::query {
namespace {

bool is_direction(Value value) { return equal(value, 1) || equal(value, -1); }

bool is_sort_field(const Element& field) {
  const std::string_view name = field.name;
  const bool has_empty_part = name.empty() || name.front() == '.' || name.back() == '.' ||
                              name.find("..") != std::string_view::npos;
  return !has_empty_part && is_direction(field.value);
}

Value field_of(Value value, const FieldPath& path) {
  if (!value.is_document()) return Value::null();
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    if (!value.is_document() && !value.is_array()) return Value::null();
    value = value.as_document()[path[depth]];
  }
  return value.is_missing() ? Value::null() : value;
}

}  // namespace

bool ElementOrder::is_valid(Value spec) {
  if (!spec.is_document()) return is_direction(spec);
  const DocumentView fields = spec.as_document();
  return !fields.empty() && std::ranges::all_of(fields, is_sort_field);
}

ElementOrder::ElementOrder(Value valid_spec, const Collator* collator) : collator_(collator) {
  if (!valid_spec.is_document()) {
    whole_ascending_ = valid_spec.to_double() > 0;
    return;
  }
  for (const auto& [name, direction] : valid_spec.as_document()) {
    fields_.push_back({FieldPath(name), direction.to_double() > 0});
  }
}

int ElementOrder::operator()(Value left, Value right) const {
  if (fields_.empty()) {
    return whole_ascending_ ? compare(left, right, collator_) : compare(right, left, collator_);
  }
  for (const auto& [path, ascending] : fields_) {
    const int order = compare(field_of(left, path), field_of(right, path), collator_);
    if (order != 0) return ascending ? order : -order;
  }
  return 0;
}

}  // namespace ostraca::query
