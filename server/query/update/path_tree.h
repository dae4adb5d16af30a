#pragma once

#include <span>
#include <vector>

#include "server/query/match/predicate.h"
#include "server/query/update/modifier.h"

// The paths of an update, merged so that one pass over a document serves them all.
namespace ostraca::query {

inline constexpr std::string_view kMatchedElement = "$";

// "$[]" or "$[name]".
inline bool is_array_filter(std::string_view component) {
  return component.starts_with("$[") && component.ends_with(']');
}

bool has_empty_component(const FieldPath& path);

// The order in which an update adds fields: by bytes, but numbers by value.
std::strong_ordering compare_field_names(std::string_view left, std::string_view right);
// Component by component, so that a path comes just before those within it.
std::strong_ordering compare_paths(const FieldPath& left, const FieldPath& right);

// One modifier, and where it acts.
struct Change {
  FieldPath path;
  ModifierPtr modifier;
};

struct ArrayFilter {
  std::string component;  // "$[name]".
  Predicate condition;    // Its paths start with the name.
};

// One component of the paths that pass through it. Either none of its children is an array filter
// or all are; they are in the order of compare_field_names().
struct PathNode {
  std::string_view name;
  const Change* change = nullptr;        // The one that ends here, or else one that ends below.
  const Predicate* condition = nullptr;  // For "$[name]".
  std::vector<PathNode> children;

  bool is_leaf() const { return children.empty(); }
  bool filters_elements() const { return !is_leaf() && is_array_filter(children.front().name); }
  const PathNode* child(std::string_view child_name) const;
};

// Sorts the changes. The tree refers to them and to the filters, which are sorted by component.
// Throws if paths conflict, if one names no filter, or if a filter is not used.
PathNode build_path_tree(std::vector<Change>& changes, std::span<const ArrayFilter> filters);

// Adds a child, or merges it into the one of that name, when two paths turn out to be the same.
void merge_child(PathNode& parent, const PathNode& child);
void merge_nodes(PathNode& into, const PathNode& from);

// Adds to `out` the fields of application.original, changed as the tree says.
void apply_path_tree(const PathNode& root, Application& application, Builder& out);

// The component at `depth` cannot be a field of `value`.
[[noreturn]] void fail_not_viable(const FieldPath& path, std::size_t depth, Value value);
// Updates may not put a name that starts with '$' at the top level of a stored document.
[[noreturn]] void fail_reserved_name(std::string_view name);

}  // namespace ostraca::query
