#include "server/query/pipeline/pipeline.h"

#include <algorithm>
#include <limits>

#include "proto/error.h"
#include "server/query/changes/stages.h"
#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/find_extras.h"
#include "server/query/pipeline/metadata_stages.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/transform_stages.h"

namespace ostraca::query {
namespace {

// Moves a projection that cannot fail past the merger's skip and limit, to the shards.
void project_on_shards(Stages& shard, Stages& merger) {
  const auto stage = std::find_if(merger.begin(), merger.end(), [](const StagePtr& candidate) {
    return stage_as<LimitStage>(candidate) == nullptr && stage_as<SkipStage>(candidate) == nullptr;
  });
  const auto* transform = stage == merger.end() ? nullptr : stage_as<TransformStage>(*stage);
  if (transform != nullptr && transform->only_selects()) {
    shard.push_back(*stage);
    merger.erase(stage);
    return;
  }
  NeededFields needed = NeededFields::everything();
  trace_needs(merger, needed);
  if (!needed.needs_everything()) shard.push_back(make_trim_stage(std::move(needed)));
}

}  // namespace

void Pipeline::start_scan(DocumentView filter, Value hint) {
  scan_.emplace(ScanRequest{.ns = &environment_->ns, .hint = hint});
  if (filter.empty()) return;
  Filter parsed = parse_scan_filter(filter, *environment_);
  if (!parsed.empty()) scan_->filter = std::make_shared<Filter>(std::move(parsed));
}

void Pipeline::add_skip_and_limit(const FindRequest& request) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  if (request.limit > 0)
    scan_->limit = std::min(request.limit, kMost - request.skip) + request.skip;
  if (request.skip > 0) stages_.push_back(std::make_shared<SkipStage>(request.skip));
}

void Pipeline::absorb_leading_stages() {
  const auto take_if = [this](const auto* stage) {
    auto taken = stage == nullptr ? nullptr : share(stage);
    if (taken != nullptr) stages_.erase(stages_.begin());
    return taken;
  };
  const auto first = [this] { return stages_.empty() ? nullptr : stages_.front(); };
  if (const auto match = take_if(stage_as<MatchStage>(first()))) {
    scan_->filter = {match, &match->filter()};
  }
  if (const auto* sort = stage_as<SortStage>(first()); sort != nullptr && sort->pattern()) {
    scan_->sort = sort->pattern();
    scan_->limit = take_if(sort)->limit();
  } else if (const auto limit = take_if(stage_as<LimitStage>(first()))) {
    scan_->limit = limit->count();
  }
}

void Pipeline::settle_metadata(bool may_read) {
  route_metadata(scan_ ? &*scan_ : nullptr, stages_, *environment_, may_read);
}

void Pipeline::trace_needs() {
  if (!scan_) return;
  scan_->needed.add_everything();
  query::trace_needs(stages_, scan_->needed);
  const bool may_skip = !stages_.empty() && !scan_->limit;
  scan_->distinct_paths.clear();
  if (may_skip) scan_->distinct_paths = stages_.front()->ignores_repeats_of(scan_->sort != nullptr);
}

Pipeline Pipeline::parse(DocumentView stages, const Environment& environment, Value hint) {
  Pipeline pipeline(environment);
  pipeline.written_ = stages;
  pipeline.stages_ = parse_stages(stages, environment, StageContext::kPipeline);
  optimize(pipeline.stages_, environment);
  if (pipeline.stages_.empty() || pipeline.stages_.front()->origin() == Origin::kInput) {
    pipeline.start_scan({}, hint);
    pipeline.absorb_leading_stages();
  }
  pipeline.settle_metadata(may_read_metadata(stages));
  pipeline.trace_needs();
  return pipeline;
}

Pipeline Pipeline::for_find(const FindRequest& request, const Environment& environment) {
  Pipeline pipeline(environment);
  pipeline.start_scan(request.filter, request.hint);
  if (is_natural_order(request.sort, request.hint)) {
    pipeline.scan_->hint = request.sort;
  } else if (!request.sort.empty()) {
    pipeline.scan_->sort = std::make_shared<SortPattern>(request.sort, environment.collator);
  }
  pipeline.add_skip_and_limit(request);
  if (!request.projection.empty()) {
    pipeline.stages_.push_back(
        make_find_projection_stage(request.projection, pipeline.scan_->filter, environment));
  }
  pipeline.scan_->min = request.min;
  pipeline.scan_->max = request.max;
  if (request.show_record_id) pipeline.stages_.push_back(make_show_record_id_stage());
  if (request.return_key) pipeline.stages_.push_back(make_return_key_stage());
  pipeline.settle_metadata(request.show_record_id || request.return_key ||
                           may_read_metadata(request.sort) ||
                           may_read_metadata(request.projection));
  pipeline.trace_needs();
  return pipeline;
}

Pipeline Pipeline::for_count(const FindRequest& request, const Environment& environment) {
  Pipeline pipeline(environment);
  pipeline.start_scan(request.filter, request.hint);
  pipeline.add_skip_and_limit(request);
  parse_count({"$count", "n", environment, pipeline.stages_});
  pipeline.trace_needs();
  return pipeline;
}

Pipeline Pipeline::for_distinct(std::string_view key, const FindRequest& request,
                                const Environment& environment) {
  Pipeline pipeline(environment);
  pipeline.start_scan(request.filter, request.hint);
  pipeline.stages_.push_back(make_distinct_stage(key));
  pipeline.trace_needs();
  return pipeline;
}

bool Pipeline::starts_on_shards() const {
  return scan_ || (!stages_.empty() && stages_.front()->origin() == Origin::kEachShard);
}

const ChangeStreamSpec* Pipeline::change_stream() const { return change_stream_of(stages_); }

const Output* Pipeline::output() const { return output_of(stages_); }

std::vector<Namespace> Pipeline::other_namespaces() const {
  std::vector<Namespace> others;
  for (const StagePtr& stage : stages_) stage->add_namespaces(others);
  std::sort(others.begin(), others.end());
  others.erase(std::unique(others.begin(), others.end()), others.end());
  return others;
}

SplitPipeline Pipeline::split() const {
  INVARIANT(starts_on_shards());
  SplitPipeline parts{Pipeline(*environment_), Pipeline(*environment_)};
  Stages& shard = parts.shard.stages_;
  Stages& merger = parts.merger.stages_;
  std::optional<Halves> halves;
  if (scan_ && (scan_->sort || scan_->limit)) {
    halves.emplace().sorted = scan_->sort != nullptr;
    if (scan_->limit) halves->merger = std::make_shared<LimitStage>(*scan_->limit);
  }
  parts.shard.scan_ = scan_;
  if (scan_) parts.shard.scan_->wants_sort_keys = scan_->sort != nullptr;

  auto stage = stages_.begin();
  for (; !halves && stage != stages_.end(); ++stage) {
    halves = (*stage)->halves();
    if (!halves) shard.push_back(*stage);
  }
  if (halves) {
    if (halves->shard) shard.push_back(halves->shard);
    if (halves->merger) merger.push_back(halves->merger);
    parts.sorted = halves->sorted;
  }
  merger.insert(merger.end(), stage, stages_.end());
  project_on_shards(shard, merger);
  parts.shard.trace_needs();
  // What repeats an earlier row of one shard also does so once the shards' rows are merged.
  if (scan_ && scan_->sort) parts.shard.scan_->distinct_paths = scan_->distinct_paths;
  return parts;
}

std::unique_ptr<Source> Pipeline::run(std::unique_ptr<Source> input) const {
  return open_stages(stages_, {std::move(input), *environment_, NeededFields::everything()});
}

Pipeline Pipeline::without_first(std::size_t stages) const {
  Pipeline rest = *this;
  rest.stages_.assign(stages_.begin() + static_cast<std::ptrdiff_t>(stages), stages_.end());
  return rest;
}

void Pipeline::explain_stages(Builder& out) const {
  for (const StagePtr& stage : stages_) {
    stage->explain(out.push_document());
    out.close();
  }
}

}  // namespace ostraca::query
