#include "server/monitoring/plan_summary.h"

#include <string>

#include "proto/json.h"
#include "server/monitoring/monitoring.h"
#include "server/server.h"

namespace ostraca {
namespace {

// A batch of writes may have a plan for each statement.
constexpr std::size_t kMaxSummaryBytes = 2000;

void add_leaf(std::string& summary, std::string_view stage, Value key_pattern) {
  std::string leaf(stage);
  if (key_pattern.is_document()) leaf += ' ' + describe(key_pattern);
  if (key_pattern.is_string()) leaf += fmt::format(" {}", key_pattern.as_string());
  if (summary.size() > kMaxSummaryBytes || summary.find(leaf) != std::string::npos) return;
  if (!summary.empty()) summary += ", ";
  summary += leaf;
}

void walk(Context::Effort& effort, DocumentView node) {
  const Value stage = node["stage"];
  if (stage.identical("SORT")) effort.sorted_in_memory = true;
  if (const Value input = node["inputStage"]; input.is_document()) {
    walk(effort, input.as_document());
  } else if (const Value inputs = node["inputStages"]; inputs.is_array()) {
    for (const Element& branch : inputs.as_document()) walk(effort, branch.value.as_document());
  } else if (stage.is_string()) {
    add_leaf(effort.plan_summary, stage.as_string(), node["keyPattern"]);
  }
}

}  // namespace

void note_plan(Context& context, query::Examined examined, FunctionRef<void(Builder&)> explain) {
  context.effort.keys_examined += examined.keys;
  context.effort.documents_examined += examined.documents;
  if (!context.server.monitoring().profiler.may_report(context)) return;
  // A router's tree ends at the shards' cursors.
  if (context.server.options().program == Program::kRouter) return;
  Builder tree;
  explain(tree);
  walk(context.effort, tree.finish_view());
}

query::Examined note_reading(Context& context, const query::Source& source,
                             query::Examined before) {
  const query::Examined total = source.examined();
  note_plan(context, {total.keys - before.keys, total.documents - before.documents},
            [&](Builder& out) { source.explain(out, query::Verbosity::kQueryPlanner); });
  return total;
}

}  // namespace ostraca
