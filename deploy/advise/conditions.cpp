#include "deploy/advise/conditions.h"

#include <algorithm>

#include "deploy/advise/workload.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::string_view kRangeTests[] = {"$gt", "$gte", "$lt", "$lte"};
constexpr std::string_view kSearches[] = {"$text", "$near", "$nearSphere"};

bool is_operator_document(Value condition) {
  return condition.is_document() && condition.as_document().front().name.starts_with('$');
}

// Only a fixed start bounds a regular expression's matches.
bool is_anchored(Value pattern, std::string_view flags) {
  if (pattern.type() == Type::kRegex) {
    return is_anchored(pattern.as_regex().pattern, pattern.as_regex().flags);
  }
  return pattern.bytes().starts_with('^') && flags.find_first_of("im") == std::string_view::npos;
}

void add(std::vector<std::string>& paths, const std::string& path) {
  if (is_indexable(path) && !contains(paths, path)) paths.push_back(path);
}

void add_filter(Conditions& conditions, DocumentView filter, const std::string& prefix);

void add_tests(Conditions& conditions, const std::string& path, DocumentView tests) {
  for (const auto& [name, operand] : tests) {
    const std::size_t operands = fields_of(operand).count();
    if (name == "$eq" || name == "$all" || (name == "$in" && operands == 1)) {
      add(conditions.equal, path);
    } else if (name == "$in") {
      add(conditions.listed, path);
    } else if (std::ranges::count(kRangeTests, name) != 0 ||
               (name == "$regex" && is_anchored(operand, tests["$options"].bytes()))) {
      add(conditions.ranged, path);
    } else if (name == "$elemMatch" && is_operator_document(operand)) {
      add_tests(conditions, path, operand.as_document());
    } else if (name == "$elemMatch") {
      add_filter(conditions, fields_of(operand), path + '.');
    }
    conditions.has_search = conditions.has_search || std::ranges::count(kSearches, name) != 0;
  }
}

void add_filter(Conditions& conditions, DocumentView filter, const std::string& prefix) {
  for (const auto& [name, condition] : filter) {
    const std::string path = prefix + std::string(name);
    if (name == "$and") {
      for (const Element& part : fields_of(condition)) {
        add_filter(conditions, fields_of(part.value), prefix);
      }
    } else if (name == "$or" && prefix.empty() && conditions.branches.empty()) {
      for (const Element& part : fields_of(condition)) {
        conditions.branches.push_back(fields_of(part.value));
      }
    } else if (name.starts_with('$')) {
      conditions.has_search = conditions.has_search || std::ranges::count(kSearches, name) != 0;
    } else if (is_equality(condition)) {
      add(conditions.equal, path);
    } else if (condition.is_document()) {
      add_tests(conditions, path, condition.as_document());
    } else if (is_anchored(condition, {})) {
      add(conditions.ranged, path);
    }
  }
}

}  // namespace

Conditions::Conditions(DocumentView filter) {
  add_filter(*this, filter, {});
  std::erase_if(listed, [&](const std::string& path) { return contains(equal, path); });
  std::erase_if(ranged, [&](const std::string& path) {
    return contains(equal, path) || contains(listed, path);
  });
}

bool is_equality(Value condition) {
  if (!is_operator_document(condition)) return condition.type() != Type::kRegex;
  return condition.as_document().count() == 1 && condition.as_document().has("$eq");
}

bool is_indexable(std::string_view path) {
  const std::string enclosed = '.' + std::string(path) + '.';
  return enclosed.find("..") == std::string::npos && enclosed.find(".$") == std::string::npos;
}

bool contains(const std::vector<std::string>& paths, std::string_view path) {
  return std::ranges::find(paths, path) != paths.end();
}

}  // namespace ostraca::deploy::advise
