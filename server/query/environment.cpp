#include "server/query/environment.h"

#include "proto/error.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/names.h"

namespace ostraca::query {

void Environment::define_variables(DocumentView let) {
  Arena arena;
  for (const auto& [name, spec] : let) {
    if (name == "NOW" || name == "CLUSTER_TIME") {
      fail(ErrorCode{4738901}, "The variable '{}' is the server's to set", name);
    }
    require_variable_name(name);
    const Expression expression = Expression::parse(spec, *this);
    NeededFields needed;
    expression.add_needed_fields(needed);
    if (!needed.needs_nothing()) {
      fail(ErrorCode{4890500}, "The let variable '{}' refers to a field, but has no document",
           name);
    }
    variables.push_back({std::string(name), OwnedValue(expression.evaluate({}, arena))});
    arena.clear();
  }
}

void Environment::note_unstable(std::string_view feature) const {
  if (strict_api) fail(ErrorCode::kAPIStrictError, "{} is not in API version 1", feature);
}

Document Environment::variables_as_let() const {
  Builder let;
  for (const Variable& variable : variables) {
    if (variable.value.get().is_missing()) {
      let.add(variable.name, "$$REMOVE");
    } else {
      let.open_document(variable.name).add("$literal", variable.value).close();
    }
  }
  return let.finish();
}

}  // namespace ostraca::query
