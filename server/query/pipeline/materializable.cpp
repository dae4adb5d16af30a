#include "server/query/pipeline/materializable.h"

#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "server/query/pipeline/written.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kLeadingStages[] = {"$match",     "$project", "$set",
                                               "$addFields", "$unset",   "$unwind"};
constexpr std::pair<std::string_view, Keeping> kAccumulators[] = {
    {"$sum", Keeping::kSum},       {"$count", Keeping::kSum},      {"$avg", Keeping::kSum},
    {"$min", Keeping::kLeast},     {"$minN", Keeping::kLeast},     {"$max", Keeping::kGreatest},
    {"$maxN", Keeping::kGreatest}, {"$top", Keeping::kTop},        {"$topN", Keeping::kTop},
    {"$bottom", Keeping::kBottom}, {"$bottomN", Keeping::kBottom},
};

constexpr std::string_view kVaryingVariables[] = {"$$NOW", "$$CLUSTER_TIME", "$$USER_ROLES"};

bool is_one_of(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

Element only_element(Value object) {
  return object.is_document() ? object.as_document().front() : Element();
}

std::optional<std::string> why_it_varies(Value spec) {
  std::optional<std::string> reason;
  any_element(spec, [&reason](const Element& at) {
    const std::string_view text = at.value.is_string() ? at.value.as_string() : "";
    const std::string_view variable = text.substr(0, text.find('.'));
    if (is_random_operator(at.name)) {
      reason = fmt::format("{} gives another result each time", at.name);
    } else if (is_scan_operator(at.name)) {
      reason = fmt::format("{} depends on more than the document", at.name);
    } else if (is_one_of(variable, kVaryingVariables)) {
      reason = fmt::format("{} differs from one read to the next", variable);
    }
    return reason.has_value();
  });
  return reason;
}

std::optional<std::string> why_not_accumulators(Value group) {
  for (const auto& [field, output] : group.is_document() ? group.as_document() : DocumentView()) {
    const std::string_view name = only_element(output).name;
    if (field == "_id" || keeping_of(name)) continue;
    return fmt::format(
        "the field '{}' uses {}, and only sums, counts, averages, extremes and top or bottom "
        "values can be kept as documents come and go",
        field, name);
  }
  return std::nullopt;
}

std::optional<std::string> why_not_stage(const Element& stage) {
  if (stage.name == "$group") {
    if (auto reason = why_not_accumulators(stage.value)) return reason;
  } else if (!is_one_of(stage.name, kLeadingStages)) {
    return "only $match, $project, $set, $addFields, $unset and $unwind may come before the $group";
  }
  return why_it_varies(stage.value);
}

}  // namespace

std::optional<Keeping> keeping_of(std::string_view accumulator) {
  for (const auto& [name, keeping] : kAccumulators) {
    if (name == accumulator) return keeping;
  }
  return std::nullopt;
}

std::optional<std::string> why_not_materializable(DocumentView stages) {
  for (const auto& [position, written] : stages) {
    const Element stage = only_element(written);
    if (const auto reason = why_not_stage(stage)) {
      return fmt::format("stage {} ({}): {}", position, stage.name, *reason);
    }
    if (stage.name == "$group") return std::nullopt;
  }
  return "the pipeline has no $group";
}

Array stages_through_group(DocumentView stages) {
  Builder leading;
  for (const Element& stage : stages) {
    leading.push(stage.value);
    if (only_element(stage.value).name == "$group") break;
  }
  return leading.finish_array();
}

}  // namespace ostraca::query
