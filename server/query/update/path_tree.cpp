#include "server/query/update/path_tree.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/stable_sort.h"

namespace ostraca::query {
namespace {

bool is_number(std::string_view name) {
  if (name.empty() || name[0] < '1' || name[0] > '9') return name == "0";
  return name.find_first_not_of("0123456789") == std::string_view::npos;
}

template <class Children>
auto place_of(Children& children, std::string_view name) {
  return std::partition_point(children.begin(), children.end(), [name](const PathNode& child) {
    return compare_field_names(child.name, name) < 0;
  });
}

[[noreturn]] void fail_conflict(const FieldPath& path, std::size_t count) {
  fail(ErrorCode::kConflictingUpdateOperators,
       "Updating the path '{}' would create a conflict at '{}'", path.dotted(), path.prefix(count));
}

class TreeBuilder {
 public:
  explicit TreeBuilder(std::span<const ArrayFilter> filters)
      : filters_(filters), used_(filters.size()) {}

  // Changes come in order, so each either continues the last branch or starts a new one.
  void add(const Change& change) {
    const FieldPath& path = change.path;
    PathNode* node = &root_;
    for (std::size_t depth = 0; depth < path.size(); ++depth) {
      const std::string_view name = path[depth];
      const Predicate* condition = condition_for(name, path);
      if (!node->is_leaf() && node->filters_elements() != is_array_filter(name)) {
        fail_conflict(path, depth);
      }
      if (node->is_leaf() || node->children.back().name != name) {
        node->children.push_back({name, &change, condition});
      } else if (node->children.back().is_leaf()) {
        fail_conflict(path, depth + 1);
      }
      node = &node->children.back();
    }
  }

  PathNode finish() {
    for (std::size_t index = 0; index < filters_.size(); ++index) {
      if (used_[index]) continue;
      fail(ErrorCode::kFailedToParse, "The array filter for '{}' was not used in the update",
           filters_[index].component);
    }
    return std::move(root_);
  }

 private:
  const Predicate* condition_for(std::string_view name, const FieldPath& path) {
    if (!is_array_filter(name) || name == "$[]") return nullptr;
    const auto found =
        std::partition_point(filters_.begin(), filters_.end(),
                             [name](const ArrayFilter& filter) { return filter.component < name; });
    if (found == filters_.end() || found->component != name) {
      fail(ErrorCode::kBadValue, "No array filter found for identifier '{}' in path '{}'",
           name.substr(2, name.size() - 3), path.dotted());
    }
    used_[found - filters_.begin()] = true;
    return &found->condition;
  }

  std::span<const ArrayFilter> filters_;
  std::vector<bool> used_;
  PathNode root_;
};

}  // namespace

bool has_empty_component(const FieldPath& path) {
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    if (path[depth].empty()) return true;
  }
  return false;
}

std::strong_ordering compare_field_names(std::string_view left, std::string_view right) {
  const bool left_is_number = is_number(left);
  const bool right_is_number = is_number(right);
  if (left_is_number && right_is_number) {
    return left.size() != right.size() ? left.size() <=> right.size() : left <=> right;
  }
  // Numbers stand together where "1" does, or else 9 < 10 < 1a < 9 would be no order.
  constexpr std::string_view kAnyNumber = "1";
  return (left_is_number ? kAnyNumber : left) <=> (right_is_number ? kAnyNumber : right);
}

std::strong_ordering compare_paths(const FieldPath& left, const FieldPath& right) {
  for (std::size_t depth = 0; depth < std::min(left.size(), right.size()); ++depth) {
    const std::strong_ordering order = compare_field_names(left[depth], right[depth]);
    if (order != 0) return order;
  }
  return left.size() <=> right.size();
}

const PathNode* PathNode::child(std::string_view child_name) const {
  // This runs for every field of a document, and most updates name few.
  constexpr std::size_t kMaxScanned = 8;
  const auto found =
      children.size() > kMaxScanned
          ? place_of(children, child_name)
          : std::find_if(children.begin(), children.end(),
                         [child_name](const PathNode& node) { return node.name == child_name; });
  return found != children.end() && found->name == child_name ? &*found : nullptr;
}

PathNode build_path_tree(std::vector<Change>& changes, std::span<const ArrayFilter> filters) {
  stable_sort_by(changes, [](const Change& left, const Change& right) {
    return compare_paths(left.path, right.path);
  });
  TreeBuilder builder(filters);
  for (const Change& change : changes) builder.add(change);
  return builder.finish();
}

void merge_child(PathNode& parent, const PathNode& child) {
  const auto place = place_of(parent.children, child.name);
  if (place != parent.children.end() && place->name == child.name) {
    merge_nodes(*place, child);
  } else {
    parent.children.insert(place, child);
  }
}

void merge_nodes(PathNode& into, const PathNode& from) {
  if (into.is_leaf() || from.is_leaf() || into.filters_elements() != from.filters_elements()) {
    fail(ErrorCode::kConflictingUpdateOperators, "Update created a conflict between '{}' and '{}'",
         into.change->path.dotted(), from.change->path.dotted());
  }
  for (const PathNode& child : from.children) merge_child(into, child);
}

void fail_not_viable(const FieldPath& path, std::size_t depth, Value value) {
  fail(ErrorCode::kPathNotViable, "Cannot create field '{}' in element {{{}: {}}}", path[depth],
       path[depth - 1], describe(value));
}

void fail_reserved_name(std::string_view name) {
  fail(ErrorCode::kDollarPrefixedFieldName,
       "The dollar ($) prefixed field '{}' is not allowed at the top level of an update's result. "
       "Consider using an aggregation pipeline with $replaceWith.",
       name);
}

}  // namespace ostraca::query
