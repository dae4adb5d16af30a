#include "server/query/pipeline/materialization.h"

#include <algorithm>

#include "server/query/collation.h"
#include "server/query/pipeline/group_stage.h"
#include "server/query/pipeline/group_table.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/transform_stages.h"
#include "server/query/pipeline/unwind_stage.h"

namespace ostraca::query {
namespace {

// The result is the same whatever the collection is called.
Environment environment_with(DocumentView collation) {
  return {.ns = Namespace("view", "source"), .collator = parse_collation(collation)};
}

bool is_unwind(const StagePtr& stage) { return stage_as<UnwindStage>(stage) != nullptr; }

}  // namespace

Materialization::Materialization(DocumentView stages, DocumentView collation)
    : stages_(stages),
      environment_(environment_with(collation)),
      pipeline_(Pipeline::parse(stages_, environment_)),
      leading_(pipeline_.stages().first(pipeline_.stages().size() - 1)),
      group_(group_spec_of(*pipeline_.stages().back())),
      needed_(pipeline_.scan()->needed),
      unwinds_(std::ranges::any_of(leading_, is_unwind)) {
  if (const auto& filter = pipeline_.scan()->filter) filter->add_needed_fields(needed_);
  assign_columns();
}

void Materialization::assign_columns() {
  KeyTable summed;
  KeyTable ordered;
  for (const auto& [name, written] : group_->written) {
    if (name == "_id") continue;
    const AccumulatorType& type = *group_->outputs[uses_.size()].type;
    const AccumulatorArguments arguments =
        read_accumulator_arguments(type, written.as_document().front().value, environment_);
    const Document column{{"input", arguments.input}, {"sortBy", arguments.order}};
    const Keeping keeping = *keeping_of(type.name);
    const bool is_sum = keeping == Keeping::kSum;
    const auto [position, is_new] = (is_sum ? summed : ordered).insert(column.bytes());
    if (is_new) (is_sum ? sums_ : orders_).push_back(uses_.size());
    uses_.push_back({keeping, position});
  }
}

void Materialization::for_each_row(DocumentView document,
                                   FunctionRef<void(DocumentView)> visit) const {
  const auto& filter = pipeline_.scan()->filter;
  if (filter && !filter->matches(document)) return;
  if (leading_.empty()) return visit(document);
  if (needed_.needs_everything()) return run(leading_, document, visit);
  // So that no other field can decide whether a stage meets a limit on size or nesting.
  Builder trimmed;
  needed_.copy_needed(document, trimmed);
  run(leading_, trimmed.finish_view(), visit);
}

void Materialization::run(Stages stages, DocumentView row,
                          FunctionRef<void(DocumentView)> visit) const {
  Document transformed;
  for (; !stages.empty() && !is_unwind(stages.front()); stages = stages.subspan(1)) {
    if (const auto* match = stage_as<MatchStage>(stages.front())) {
      if (!match->filter().matches(row)) return;
      continue;
    }
    const TransformStage& transform = *stage_as<TransformStage>(stages.front());
    Builder built;
    Arena scratch;
    if (!transform.apply(row, built, scratch)) return;
    transformed = Document(transform.finish(built));
    row = transformed;
  }
  if (stages.empty()) return visit(row);
  // Only a Source can give several rows for one.
  NeededFields needed;
  trace_needs(pipeline_.stages().last(1), needed);
  const auto rows =
      open_stages(stages, {make_documents_source({Document(row)}), environment_, needed});
  query::for_each_row(*rows, [visit](const Row& unwound) { visit(unwound.document); });
}

}  // namespace ostraca::query
