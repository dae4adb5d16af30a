#include "shard/view/rollup_source.h"

#include <algorithm>

#include "server/query/expression/frame.h"
#include "server/query/pipeline/group_stage.h"
#include "server/query/pipeline/group_table.h"
#include "server/query/pipeline/selecting_stages.h"
#include "shard/planner/plan.h"
#include "shard/view/group_bounds.h"
#include "shard/view/orphan_overlay.h"
#include "shard/view/rollup_reader.h"

namespace ostraca::shard {
namespace {

using query::Pipeline;
using query::Verbosity;

struct GroupRequest {
  std::string_view view;
  std::shared_ptr<const query::Materialization> plan;
  GroupBounds bounds;
  bool gives_partials = false;
  std::int64_t orphans = 0;  // How many were read to take them out.
};

// Gives the groups in the order of their keys, but those with arrays last.
class RollupSource final : public query::Source {
 public:
  RollupSource(RollupReader reader, GroupRequest request, const query::Environment& environment)
      : Source("MATERIALIZED_VIEW"),
        reader_(std::move(reader)),
        request_(std::move(request)),
        environment_(environment) {}

  query::Examined examined() const override {
    return {.keys = reader_.keys_examined(), .documents = request_.orphans};
  }

 private:
  // The tallies of one group, of which there are several if its _id is spelled in several ways.
  struct Group {
    std::string key;
    std::vector<Tally> spellings;
  };

  bool fill(query::Batch& batch) override {
    if (!std::exchange(started_, true)) advance();
    while (walk_ && !batch.full()) {
      Group group{std::string(group_of_tally(walk_->key()))};
      for (; walk_ && group_of_tally(walk_->key()) == group.key; advance()) {
        group.spellings.push_back(walk_->tally());
      }
      batch.add_copy(build_row(group));
      query::require_bounded_nesting(batch.rows.back().document);
    }
    reader_.require_live();
    return walk_.has_value();
  }

  // Leaves no walk after the last tally.
  void advance() {
    const std::span<const cluster::KeyRange> ranges = request_.bounds.keys.ranges();
    for (; !walk_ || !walk_->next(); ++next_range_) {
      if (next_range_ > ranges.size()) return walk_.reset();
      if (next_range_ == ranges.size()) {
        walk_.emplace(reader_, reader_.start_of(RollupSection::kArrayGroups),
                      reader_.start_of(RollupSection::kEntries));
        continue;
      }
      const std::string start = reader_.start_of(RollupSection::kGroups);
      walk_.emplace(reader_, start + ranges[next_range_].min, start + ranges[next_range_].max);
    }
  }

  DocumentView build_row(const Group& group) {
    // A scan gives the spelling that it meets first.
    const Value id = read_spelling(
        std::ranges::min_element(group.spellings, {}, &Tally::first_record)->spelling);
    query::MemoryBudget memory(
        "One group of $group",
        std::max(environment_.memory_budget_bytes, query::kDefaultMemoryBudget),
        ErrorCode::kExceededMemoryLimit);
    row_.reset();
    row_.add("_id", id);
    auto use = request_.plan->uses().begin();
    for (const auto& output : request_.plan->group().outputs) {
      scratch_.clear();
      const std::int64_t n = output.n_for(id, scratch_);
      const auto state = output.type->create({environment_.collator, memory, n});
      if (use->keeping == query::Keeping::kSum) {
        for (const Tally& tally : group.spellings) add_total(*state, tally.totals.at(use->column));
      } else {
        reader_.feed(*state, *use, group.key, n);
      }
      row_.add(output.name,
               request_.gives_partials ? state->save(scratch_) : state->result(scratch_));
      ++use;
    }
    return row_.finish_view();
  }

  void add_total(query::Accumulator& state, const Tally::Total& total) {
    saved_.reset();
    total.sum.save(saved_.add("count", total.terms));
    state.merge(saved_.finish_view());
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    out.add("view", request_.view).add("groupBounds", request_.bounds.explained);
    if (verbosity == Verbosity::kQueryPlanner) return;
    out.add("keysExamined", Value::narrowest(reader_.keys_examined()));
    out.add("orphansExamined", Value::narrowest(request_.orphans));
  }

  RollupReader reader_;
  GroupRequest request_;
  const query::Environment& environment_;
  bool started_ = false;
  std::size_t next_range_ = 0;
  std::optional<RollupReader::Walk> walk_;
  Builder row_;
  Builder saved_;
  Arena scratch_;
};

// `written` starts with the stage that names the view.
bool serves(const Rollup& rollup, const Pipeline& pipeline) {
  if (!rollup.ready || rollup.plan->collator() != pipeline.environment().collator) return false;
  auto written = pipeline.stages_as_written().begin();
  return std::ranges::all_of(rollup.plan->stages(), [&written](const Element& kept) {
    return (++written)->value.identical(kept.value);
  });
}

// A read of an earlier time may find a rollup in its catalog that has been dropped since.
bool is_live(const Snapshot& snapshot, const Rollup& rollup) {
  try {
    snapshot.require_live(rollup.table);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::size_t stages_through_group(const Pipeline& pipeline) {
  const auto group = std::ranges::find_if(pipeline.stages(), [](const query::StagePtr& stage) {
    return query::group_spec_of(*stage) != nullptr;
  });
  return static_cast<std::size_t>(group - pipeline.stages().begin()) + 1;
}

// The optimiser has moved there every later filter that it can.
query::Filter filter_after_group(const Pipeline& pipeline) {
  const auto later = pipeline.stages().subspan(stages_through_group(pipeline));
  const auto* match = later.empty() ? nullptr : query::stage_as<query::MatchStage>(later.front());
  return match != nullptr ? match->filter() : query::Filter();
}

Value name_of_view(const Pipeline& pipeline) {
  const Value first = pipeline.stages_as_written().front().value;
  return first.is_document() ? first.as_document()[query::kMaterializedStage] : Value();
}

}  // namespace

std::optional<KeptGroups> open_kept_groups(const ReadScope& scope, const Pipeline& whole,
                                           const Pipeline& part) {
  const Collection* collection = scope.view.entry.collection.get();
  if (collection == nullptr || collection->rollups.empty()) return std::nullopt;
  const Value view = name_of_view(whole);
  if (view.is_missing() || whole.scan() == nullptr || has_hint(whole.scan()->hint)) {
    return std::nullopt;
  }
  const auto rollup = std::ranges::find_if(
      collection->rollups, [&whole](const Rollup& candidate) { return serves(candidate, whole); });
  if (rollup == collection->rollups.end() || !is_live(scope.view.snapshot, *rollup)) {
    return std::nullopt;
  }

  GroupRequest request{view.as_string(), rollup->plan,
                       GroupBounds(*rollup->plan, filter_after_group(whole)), &part != &whole};
  Snapshot snapshot = scope.view.snapshot;
  if (scope.ownership.filters()) {
    const std::optional<OrphanOverlay> orphans = overlay_orphans(
        scope.view, *rollup, request.bounds.keys, whole.environment().memory_budget_bytes);
    if (!orphans) return std::nullopt;
    snapshot.add_overlay(orphans->rows);
    request.orphans = orphans->documents;
  }
  RollupReader reader(std::move(snapshot), rollup->table, rollup->plan->unwinds());
  if (reader.has_uncounted()) return std::nullopt;
  return KeptGroups{
      std::make_unique<RollupSource>(std::move(reader), std::move(request), whole.environment()),
      part.without_first(stages_through_group(part))};
}

}  // namespace ostraca::shard
