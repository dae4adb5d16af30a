#include "server/query/pipeline/group_repeats.h"

#include "server/query/pipeline/written.h"

namespace ostraca::query {

std::vector<std::string_view> repeats_ignored_by_group(DocumentView spec, bool sorted) {
  for (const auto& [name, output] : spec) {
    // With no sort, the first of a group would depend on the index.
    if (name != "_id" && !(sorted && output.is_document() && output.as_document().has("$first"))) {
      return {};
    }
  }
  const Value key = spec["_id"];
  if (is_field_path(key)) return {key.as_string().substr(1)};
  if (!key.is_document()) return {};
  std::vector<std::string_view> paths;
  for (const auto& [name, part] : key.as_document()) {
    if (name.starts_with('$') || !is_field_path(part)) return {};
    paths.push_back(part.as_string().substr(1));
  }
  return paths;
}

}  // namespace ostraca::query
