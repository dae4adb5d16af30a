#include <algorithm>

#include "proto/error.h"
#include "server/query/match/parser.h"
#include "server/query/stable_sort.h"
#include "server/query/update/form.h"
#include "server/query/update/path_tree.h"

namespace ostraca::query {
namespace {

struct UpdateOperator {
  std::string_view name;
  ModifierPtr (*parse)(const ModifierSpec& spec);
};

constexpr UpdateOperator kUpdateOperators[] = {
    {"$set", parse_set},       {"$inc", parse_inc},
    {"$push", parse_push},     {"$addToSet", parse_add_to_set},
    {"$bit", parse_bit},       {"$currentDate", parse_current_date},
    {"$max", parse_max},       {"$min", parse_min},
    {"$mul", parse_mul},       {"$pop", parse_pop},
    {"$pull", parse_pull},     {"$pullAll", parse_pull_all},
    {"$rename", parse_rename}, {"$setOnInsert", parse_set_on_insert},
    {"$unset", parse_unset},
};

const UpdateOperator& operator_named(std::string_view name) {
  for (const UpdateOperator& row : kUpdateOperators) {
    if (row.name == name) return row;
  }
  fail(ErrorCode::kFailedToParse,
       "Unknown modifier: {}. Expected a valid update modifier or pipeline-style update specified "
       "as an array",
       name);
}

int count_matched_elements(const FieldPath& path) {
  int count = 0;
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    if (path[depth] == kMatchedElement) ++count;
  }
  return count;
}

FieldPath parse_update_path(std::string_view dotted) {
  FieldPath path(dotted);
  if (has_empty_component(path)) {
    fail(ErrorCode::kEmptyFieldName,
         "The update path '{}' contains an empty field name, which is not allowed.", dotted);
  }
  if (count_matched_elements(path) > 1) {
    fail(ErrorCode::kBadValue, "Too many positional (i.e. '$') elements found in path '{}'",
         dotted);
  }
  if (path.front() == kMatchedElement || is_array_filter(path.front())) {
    fail(ErrorCode::kBadValue, "Cannot have '{}' in the first position in path '{}'", path.front(),
         dotted);
  }
  return path;
}

// The part of a path before anything that may pick array elements. Changing one element may pad
// the array or reshape its neighbours' keys, so all below this counts as changed.
std::string_view fixed_prefix(const FieldPath& path) {
  std::size_t count = 1;
  const auto may_pick_elements = [](char first) {
    return first == '$' || (first >= '0' && first <= '9');
  };
  while (count < path.size() && !may_pick_elements(path[count].front())) ++count;
  return path.prefix(count);
}

bool is_identifier(std::string_view name) {
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_allowed = [is_lower](char letter) {
    return is_lower(letter) || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9');
  };
  return !name.empty() && is_lower(name[0]) && std::all_of(name.begin(), name.end(), is_allowed);
}

ArrayFilter parse_array_filter(Value spec, const Environment& environment) {
  if (!spec.is_document()) fail(ErrorCode::kTypeMismatch, "Each array filter must be an object");
  Predicate condition = parse_predicate(spec.as_document(), environment, FilterPlace::kUpdate);
  std::optional<std::string> name;
  any_leaf(condition, [&name](const Predicate& leaf) {
    if (name && *name != leaf.path.front()) {
      fail(ErrorCode::kFailedToParse,
           "Expected a single top-level field name in an array filter, found '{}' and '{}'", *name,
           leaf.path.front());
    }
    name = leaf.path.front();
    return false;
  });
  if (!name) {
    fail(ErrorCode::kFailedToParse,
         "Cannot use an expression without a top-level field name in arrayFilters");
  }
  if (!is_identifier(*name)) {
    fail(ErrorCode::kBadValue,
         "The top-level field name of an array filter must be an alphanumeric string beginning "
         "with a lowercase letter, found '{}'",
         *name);
  }
  normalize(condition);
  return {"$[" + *name + "]", std::move(condition)};
}

std::vector<ArrayFilter> parse_array_filters(DocumentView specs, const Environment& environment) {
  std::vector<ArrayFilter> filters;
  for (const Element& spec : specs) filters.push_back(parse_array_filter(spec.value, environment));
  stable_sort_by(filters, [](const ArrayFilter& left, const ArrayFilter& right) {
    return left.component <=> right.component;
  });
  for (std::size_t index = 1; index < filters.size(); ++index) {
    if (filters[index].component != filters[index - 1].component) continue;
    fail(ErrorCode::kFailedToParse, "Found multiple array filters for {}",
         filters[index].component);
  }
  return filters;
}

class OperatorUpdate final : public Update::Form {
 public:
  OperatorUpdate(DocumentView update, DocumentView array_filters, const Environment& environment)
      : filters_(parse_array_filters(array_filters, environment)) {
    for (const auto& [name, fields] : update) {
      const UpdateOperator& row = operator_named(name);
      if (!fields.is_document()) {
        fail(ErrorCode::kFailedToParse,
             "Modifiers operate on fields but we found type {} instead, for {}",
             type_name(fields.type()), name);
      }
      for (const auto& [path, operand] : fields.as_document()) {
        add_changes(row, {path, operand, environment});
      }
    }
    root_ = build_path_tree(changes_, filters_);
  }

  bool needs_position() const override {
    return std::any_of(changes_.begin(), changes_.end(), [](const Change& change) {
      return count_matched_elements(change.path) > 0;
    });
  }

  bool needs_time() const override {
    return std::any_of(changes_.begin(), changes_.end(),
                       [](const Change& change) { return change.modifier->needs_time(); });
  }

  bool may_change(const FieldPath& path) const override {
    return std::any_of(changes_.begin(), changes_.end(), [&path](const Change& change) {
      return !change.modifier->only_inserts() &&
             paths_overlap(fixed_prefix(change.path), path.dotted());
    });
  }

  bool reads_array(std::string_view dotted_path) const override {
    return std::any_of(changes_.begin(), changes_.end(), [dotted_path](const Change& change) {
      const std::string_view path = change.path.dotted();
      // A positional component may stand for any name.
      if (!paths_overlap(path.substr(0, path.find(".$")), dotted_path)) return false;
      return path != dotted_path ||
             !(change.modifier->appends_blindly() || change.modifier->only_inserts());
    });
  }

  Update::Result write(DocumentView document, const UpdateContext& context, Purpose purpose,
                       Builder& out) const override {
    Application application{document, context, purpose == Purpose::kInsert};
    apply_path_tree(root_, application, out);
    const DocumentView result = out.finish_view();
    const PathNode* id = root_.child("_id");
    if (id != nullptr && document.has("_id") &&
        (!document["_id"].identical(result["_id"]) || is_overwritten(*id, application))) {
      fail(ErrorCode::kImmutableField,
           "Performing an update on the path '_id' would modify the immutable field '_id'");
    }
    return {result, application.rewrote};
  }

 private:
  static bool is_overwritten(const PathNode& node, const Application& application) {
    const Modifier& modifier = *node.change->modifier;
    return node.is_leaf() && modifier.always_rewrites() && modifier.applies(application);
  }

  void add_changes(const UpdateOperator& row, const ModifierSpec& spec) {
    FieldPath path = parse_update_path(spec.path);
    ModifierPtr modifier = row.parse(spec);
    if (row.parse == parse_rename) {
      changes_.push_back({parse_update_path(spec.operand.as_string()), std::move(modifier)});
      modifier = parse_unset(spec);
    }
    changes_.push_back({std::move(path), std::move(modifier)});
  }

  std::vector<ArrayFilter> filters_;
  std::vector<Change> changes_;
  PathNode root_;
};

}  // namespace

std::shared_ptr<const Update::Form> parse_operator_update(DocumentView update,
                                                          DocumentView array_filters,
                                                          const Environment& environment) {
  return std::make_shared<const OperatorUpdate>(update, array_filters, environment);
}

}  // namespace ostraca::query
