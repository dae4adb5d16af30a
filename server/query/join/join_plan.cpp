#include "server/query/join/join_plan.h"

#include <algorithm>
#include <span>

#include "server/query/expression/names.h"
#include "server/query/pipeline/written.h"

namespace ostraca::query {
namespace {

using WrittenStages = std::span<const Value>;

constexpr std::string_view kFirstStages[] = {"$documents", "$geoNear", "$collStats", "$indexStats",
                                             "$planCacheStats"};
constexpr std::string_view kExpression[] = {"$expr"};
constexpr std::string_view kLimit[] = {"$limit"};

const JoinSpec::Let* variable_of(Value written, const JoinSpec& spec) {
  if (!written.is_string() || !written.as_string().starts_with("$$")) return nullptr;
  const auto variable = std::ranges::find_if(spec.let, [&](const JoinSpec::Let& let) {
    return is_within(written.as_string().substr(2), let.name);
  });
  return variable == spec.let.end() ? nullptr : &*variable;
}

// It errs towards true, as for a variable that is hidden by another of the same name.
bool varies_by_row(Value written, const JoinSpec& spec) {
  const auto is_variable = [&](const Element& at) {
    return variable_of(at.value, spec) != nullptr;
  };
  return may_be_random(written) || any_element(written, is_variable);
}

bool is_match(Value stage) { return stage.as_document().front().name == "$match"; }

Document to_array(WrittenStages stages) {
  Builder array;
  for (const Value stage : stages) array.push(stage);
  return array.finish();
}

// Looks among the conjuncts of a filter, or of an expression, for {$eq: ["$field", "$$variable"]}.
bool find_key(Value written, bool is_expression, const JoinSpec& spec, JoinPlan& plan) {
  if (!written.is_document()) return false;
  for (const auto& [name, operand] : written.as_document()) {
    if (name == "$expr" && !is_expression && find_key(operand, true, spec, plan)) return true;
    if (!operand.is_array()) continue;
    const DocumentView parts = operand.as_document();
    for (const Element& part : name == "$and" ? parts : DocumentView()) {
      if (find_key(part.value, is_expression, spec, plan)) return true;
    }
    if (name != "$eq" || !is_expression) continue;
    Value field = parts["0"];
    Value other = parts["1"];
    if (!is_field_path(field)) std::swap(field, other);
    const JoinSpec::Let* variable = variable_of(other, spec);
    if (!is_field_path(field) || variable == nullptr) continue;
    // It is evaluated once for the key and once for the stages.
    if (may_be_random(variable->written)) continue;
    plan.key_field = parse_field_path(field.as_string().substr(1));
    const Document vars{{variable->name, variable->written}};
    plan.key_written = {{"$let", Document{{"vars", vars}, {"in", other}}}};
    return true;
  }
  return false;
}

// The conditions of the leading filters that are the same for all rows narrow the fetch.
void divide_filters(WrittenStages stages, const JoinSpec& spec, JoinPlan& plan) {
  Builder shared;
  Builder own;
  auto stage = stages.begin();
  for (; stage != stages.end() && is_match(*stage); ++stage) {
    for (const auto& [name, condition] : stage->as_document().front().value.as_document()) {
      const Document match{{"$match", Document{{name, condition}}}};
      // An expression may fail on a document that no row joins.
      const bool waits = varies_by_row(match, spec) || mentions(match, kExpression);
      (waits ? own : shared).push(match);
    }
  }
  for (; stage != stages.end(); ++stage) own.push(*stage);
  plan.shared_stages = shared.finish();
  plan.own_stages = own.finish();
}

std::optional<JoinPlan> plan_without_key(WrittenStages stages, const JoinSpec& spec) {
  const auto varying =
      std::ranges::find_if(stages, [&](Value stage) { return varies_by_row(stage, spec); });
  JoinPlan plan{.shared_stages = to_array({stages.begin(), varying}),
                .own_stages = to_array({varying, stages.end()}),
                .own_stages_vary = varying != stages.end()};
  if (!plan.own_stages_vary) return plan;
  // After nothing but filters, an index may serve the stages that vary.
  if (std::all_of(stages.begin(), varying, is_match)) return std::nullopt;
  if (starts_pipeline(stages.front()) || needs_scan(spec.stages)) return std::nullopt;
  return plan;
}

}  // namespace

bool starts_pipeline(Value stage) {
  return stage.is_document() &&
         std::ranges::count(kFirstStages, stage.as_document().front().name) != 0;
}

std::optional<JoinPlan> plan_join(const JoinSpec& spec, const Environment& outer) {
  std::vector<Value> stages;
  for (const Element& stage : spec.stages) stages.push_back(stage.value);
  JoinPlan plan;
  if (spec.equality) plan.key_field = spec.equality->foreign;
  for (auto stage = stages.begin(); !plan.key_field && stage != stages.end(); ++stage) {
    if (!is_match(*stage)) break;
    if (find_key(stage->as_document().front().value, false, spec, plan)) {
      plan.key = Expression::parse(plan.key_written, outer);
    }
  }
  if (!plan.key_field) return plan_without_key(stages, spec);
  if (starts_pipeline(spec.stages.front().value) || needs_scan(spec.stages)) {
    return std::nullopt;
  }
  divide_filters(stages, spec, plan);
  plan.own_stages_vary = varies_by_row(plan.own_stages, spec);
  plan.has_limit = mentions(plan.own_stages, kLimit);
  return plan;
}

}  // namespace ostraca::query
