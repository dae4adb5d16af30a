#include "server/query/pipeline/materialization.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "proto/error.h"
#include "server/query/collation.h"
#include "server/query/pipeline/group_stage.h"
#include "server/query/pipeline/group_table.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/transform_stages.h"
#include "server/query/pipeline/unwind_stage.h"

namespace ostraca::query {
namespace {

// Several $unwind stages multiply, and a filter may keep all their rows from the $group.
constexpr std::size_t kMaxUnwoundBytes = std::size_t{64} << 20;
constexpr std::size_t kRowOverheadBytes = 64;

// Adds the rows that pass to `bytes`, and throws once that is too much.
class Meter final : public Source {
 public:
  Meter(std::unique_ptr<Source> input, std::size_t& bytes)
      : Source("METER", std::move(input)), bytes_(bytes) {}

 private:
  bool fill(Batch& batch) override {
    const bool more = input().next(batch);
    for (const Row& row : batch.rows) bytes_ += row.document.byte_size() + kRowOverheadBytes;
    if (bytes_ > kMaxUnwoundBytes) {
      fail(ErrorCode::kBSONObjectTooLarge, "The document unwinds into too many rows");
    }
    return more;
  }

  std::size_t& bytes_;
};

// The result is the same whatever the collection is called.
Environment environment_with(DocumentView collation, CooperateHook cooperate) {
  return {.ns = Namespace("view", "source"),
          .collator = parse_collation(collation),
          .cooperate_hook = cooperate};
}

bool is_unwind(const StagePtr& stage) { return stage_as<UnwindStage>(stage) != nullptr; }

}  // namespace

Materialization::Materialization(DocumentView stages, DocumentView collation,
                                 CooperateHook cooperate)
    : stages_(stages),
      environment_(environment_with(collation, cooperate)),
      pipeline_(Pipeline::parse(stages_, environment_)),
      leading_(pipeline_.stages().first(pipeline_.stages().size() - 1)),
      needed_after_(leading_.size()),
      group_(group_spec_of(*pipeline_.stages().back())),
      needed_(pipeline_.scan()->needed),
      unwinds_(std::ranges::any_of(leading_, is_unwind)) {
  if (const auto& filter = pipeline_.scan()->filter) filter->add_needed_fields(needed_);
  NeededFields needed;
  for (std::size_t at = leading_.size(); at > 0; --at) {
    pipeline_.stages()[at]->trace_needs(needed);
    needed_after_[at - 1] = needed;
  }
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
  if (needed_.needs_everything()) return run(document, visit);
  // So that no other field can decide whether a stage meets a limit on size or nesting.
  Builder trimmed;
  needed_.copy_needed(document, trimmed);
  run(trimmed.finish_view(), visit);
}

void Materialization::run(DocumentView row, FunctionRef<void(DocumentView)> visit) const {
  Document transformed;
  for (std::size_t at = 0; at < leading_.size(); ++at) {
    if (is_unwind(leading_[at])) return unwind(at, row, visit);
    if (const auto* match = stage_as<MatchStage>(leading_[at])) {
      if (!match->filter().matches(row)) return;
      continue;
    }
    const TransformStage& transform = *stage_as<TransformStage>(leading_[at]);
    Builder built;
    Arena scratch;
    if (!transform.apply(row, built, scratch)) return;
    transformed = Document(transform.finish(built));
    row = transformed;
  }
  visit(row);
}

// Only a Source can give several rows for one.
void Materialization::unwind(std::size_t first, DocumentView row,
                             FunctionRef<void(DocumentView)> visit) const {
  std::size_t unwound_bytes = 0;
  std::unique_ptr<Source> rows = make_documents_source({Document(row)});
  for (std::size_t at = first; at < leading_.size(); ++at) {
    rows = leading_[at]->open({std::move(rows), environment_, needed_after_[at]});
    if (is_unwind(leading_[at])) rows = std::make_unique<Meter>(std::move(rows), unwound_bytes);
  }
  query::for_each_row(*rows, [visit](const Row& unwound) { visit(unwound.document); });
}

}  // namespace ostraca::query
