#include "server/query/pipeline/written.h"

#include <algorithm>

namespace ostraca::query {
namespace {

constexpr std::string_view kRandomOperators[] = {"$rand",       "$sample",         "$sampleRate",
                                                 "$createUUID", "$createObjectId", "$currentDate"};
constexpr std::string_view kScanOperators[] = {"$text", "$near", "$nearSphere", "$geoNear",
                                               "$meta"};

}  // namespace

bool is_field_path(Value expression) {
  return expression.is_string() && expression.as_string().starts_with('$') &&
         !expression.as_string().starts_with("$$");
}

bool is_scan_operator(std::string_view name) {
  return std::ranges::count(kScanOperators, name) != 0;
}

bool is_random_operator(std::string_view name) {
  return std::ranges::count(kRandomOperators, name) != 0;
}

bool any_element(Value written, FunctionRef<bool(const Element&)> test) {
  if (!written.is_document() && !written.is_array()) return false;
  for (const Element& element : written.as_document()) {
    if (test(element) || any_element(element.value, test)) return true;
  }
  return false;
}

bool mentions(Value written, std::span<const std::string_view> operators) {
  return any_element(
      written, [&](const Element& at) { return std::ranges::count(operators, at.name) != 0; });
}

bool needs_scan(Value written) { return mentions(written, kScanOperators); }

bool may_be_random(Value written) { return mentions(written, kRandomOperators); }

}  // namespace ostraca::query
