#include "shard/view/rollup_source.h"

#include <algorithm>
#include <deque>

#include "server/query/expression/frame.h"
#include "server/query/pipeline/group_source.h"
#include "server/query/pipeline/group_stage.h"
#include "server/query/pipeline/group_table.h"
#include "shard/catalog/rollup_chores.h"
#include "shard/planner/plan.h"
#include "shard/view/corrections.h"
#include "shard/view/group_bounds.h"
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
    while ((walk_ || !rows_.empty()) && !batch.full()) {
      if (rows_.empty()) add_rows(take_group());
      batch.add_copy(rows_.front());
      rows_.pop_front();
    }
    reader_.require_live();
    return walk_ || !rows_.empty();
  }

  Group take_group() {
    Group group{std::string(group_of_tally(walk_->key()))};
    for (; walk_ && group_of_tally(walk_->key()) == group.key; advance()) {
      group.spellings.push_back(walk_->tally());
    }
    return group;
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

  // One, unless a partial group has to be sent in pieces.
  void add_rows(const Group& group) {
    // A scan gives the spelling that it meets first.
    id_ = read_spelling(
        std::ranges::min_element(group.spellings, {}, &Tally::first_record)->spelling);
    start_row();
    for (std::size_t output = 0; output < states_.size(); ++output) {
      const query::Materialization::Use use = request_.plan->uses()[output];
      if (use.keeping == query::Keeping::kSum) {
        for (const Tally& tally : group.spellings) {
          add_total(*states_[output], tally.totals.at(use.column));
        }
        continue;
      }
      const std::int64_t n = outputs()[output].n_for(id_, scratch_);
      reader_.visit_deciding(use, group.key, n, [&](Value value, std::string_view sort_key) {
        if (request_.gives_partials && memory_->used_bytes() > query::kMaxPartialBytes) {
          end_row();
          start_row();
        }
        states_[output]->add(value, sort_key);
      });
    }
    end_row();
  }

  const std::vector<query::GroupSpec::Output>& outputs() const {
    return request_.plan->group().outputs;
  }

  void start_row() {
    states_.clear();
    memory_.emplace("One group of $group",
                    std::max(environment_.memory_budget_bytes, query::kDefaultMemoryBudget),
                    ErrorCode::kExceededMemoryLimit);
    for (const auto& output : outputs()) {
      states_.push_back(
          output.type->create({environment_.collator, *memory_, output.n_for(id_, scratch_)}));
    }
  }

  void end_row() {
    built_.reset();
    built_.add("_id", id_);
    auto state = states_.begin();
    for (const auto& output : outputs()) {
      query::Accumulator& ended = **state++;
      built_.add(output.name,
                 request_.gives_partials ? ended.save(scratch_) : ended.result(scratch_));
    }
    scratch_.clear();
    query::require_bounded_nesting(rows_.emplace_back(built_.finish_view()));
  }

  void add_total(query::Accumulator& state, const Tally::Total& total) {
    built_.reset();
    total.sum.save(built_.add("count", total.terms));
    state.merge(built_.finish_view());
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
  std::deque<Document> rows_;

  // Of the row that is being made.
  Value id_;
  std::optional<query::MemoryBudget> memory_;
  std::vector<std::unique_ptr<query::Accumulator>> states_;
  Builder built_;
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

void ask_for_build(const Engine& engine, const Namespace& name, const RollupReader& spoiled) {
  std::string mark = spoiled.start_of(RollupSection::kSpoiled);
  append_slot(mark, Slot::kFirst);
  engine.catalog().rollup_chores().add_stray(mark, name);
}

std::size_t stages_through_group(const Pipeline& pipeline) {
  const auto group = std::ranges::find_if(pipeline.stages(), [](const query::StagePtr& stage) {
    return query::group_spec_of(*stage) != nullptr;
  });
  return static_cast<std::size_t>(group - pipeline.stages().begin()) + 1;
}

Value name_of_view(const Pipeline& pipeline) {
  const Value first = pipeline.stages_as_written().front().value;
  return first.is_document() ? first.as_document()[query::kMaterializedStage] : Value();
}

}  // namespace

std::optional<Shortcut> open_kept_groups(const Engine& engine, const ReadScope& scope,
                                         const Pipeline& whole, const Pipeline& part) {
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

  const auto later_stages = whole.stages().subspan(stages_through_group(whole));
  GroupRequest request{view.as_string(), rollup->plan, GroupBounds(*rollup->plan, later_stages),
                       &part != &whole};
  Corrections corrections(scope.view, *rollup, request.bounds.keys);
  corrections.add_journal(engine.catalog().rollup_chores());
  const std::size_t budget_bytes = whole.environment().memory_budget_bytes;
  if (scope.ownership.filters() && !corrections.subtract_orphans(budget_bytes)) return std::nullopt;
  request.orphans = corrections.orphans();
  RollupReader reader(corrections.corrected(), rollup->table, rollup->plan->unwinds());
  if (const auto gap = reader.find_gap()) {
    if (gap == RollupSection::kSpoiled) ask_for_build(engine, collection->name, reader);
    return std::nullopt;
  }
  return Shortcut{
      std::make_unique<RollupSource>(std::move(reader), std::move(request), whole.environment()),
      part.without_first(stages_through_group(part))};
}

}  // namespace ostraca::shard
