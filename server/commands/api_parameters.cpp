#include "server/commands/api_parameters.h"

#include "server/monitoring/operations.h"

namespace ostraca {

ApiParameters ApiParameters::of(const Context& context) {
  ApiParameters api;
  if (context.connection.multiplexed || context.operation == nullptr) return api;
  for (const auto& [name, value] : context.operation->args.all()) {
    if (!name.starts_with("api") || value.is_nullish()) continue;
    if (name == "apiVersion") api.has_version = true;
    if (name == "apiStrict") api.strict = value.truthy();
    if (name == "apiDeprecationErrors") api.deprecation_errors = value.truthy();
  }
  return api;
}

void ApiParameters::require_same(const Context& context, std::string_view begun) const {
  if (context.connection.multiplexed || of(context) == *this) return;
  fail(ErrorCode::kAPIMismatchError, "The API parameters differ from those that the {} began with",
       begun);
}

}  // namespace ostraca
