#include "server/query/pipeline/stage.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/changes/stages.h"
#include "server/query/pipeline/catalog_stage.h"
#include "server/query/pipeline/geo_near_stage.h"
#include "server/query/pipeline/materializable.h"
#include "server/query/pipeline/monitoring_stages.h"
#include "server/query/pipeline/parallel_scan.h"
#include "server/query/pipeline/pipeline.h"
#include "server/query/pipeline/raw_bucket.h"
#include "server/query/pipeline/raw_bucket_name.h"
#include "server/query/pipeline/stage_names.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kMaxStages = 1000;
// A row is pulled through all the stages after its own, those of enclosing pipelines included, by
// nested calls on one fiber's stack.
constexpr std::size_t kMaxStagesPassed = 1100;
constexpr int kMaxPipelineDepth = 20;

enum Rule : std::uint8_t {
  kInUpdates = 1,
  kNotInFacets = 2,
  kFirst = 4 | kNotInFacets,
  kWithoutCollection = 8 | kFirst,
  kOnAdmin = 16 | kWithoutCollection,
  kInStreams = 32,
  kLast = 64,
  kWrites = 128 | kNotInFacets,
  kTransforms = kInUpdates | kInStreams,
};

struct StageType {
  std::string_view name;
  void (*parse)(const StageSpec& spec);
  std::uint8_t rules = 0;

  bool has(Rule rule) const { return (rules & rule) == rule; }
};

template <Origin kOrigin>
void parse_node_source(const StageSpec& spec) {
  spec.environment.note_unstable(spec.name);
  spec.out.push_back(make_node_source_stage(spec, kOrigin));
}

void parse_materialized(const StageSpec& spec) {
  if (!spec.value.is_string()) fail(ErrorCode::kTypeMismatch, "{} takes a name", spec.name);
}

constexpr StageType kStageTypes[] = {
    {"$match", parse_match, kInStreams},
    {"$set", parse_add_fields, kTransforms},
    {"$addFields", parse_add_fields, kTransforms},
    {"$project", parse_project, kTransforms},
    {"$unset", parse_unset, kTransforms},
    {"$replaceRoot", parse_replace_root, kTransforms},
    {"$replaceWith", parse_replace_with, kTransforms},
    {"$bucket", parse_bucket},
    {"$bucketAuto", parse_bucket_auto},
    {"$changeStream", parse_change_stream, kFirst},
    {"$changeStreamSplitLargeEvent", parse_split_large_event, kInStreams | kLast | kNotInFacets},
    {"$count", parse_count},
    {"$densify", parse_densify},
    {"$documents", parse_documents, kWithoutCollection},
    {"$facet", parse_facet, kNotInFacets},
    {"$fill", parse_fill, kInUpdates},
    {"$graphLookup", parse_graph_lookup},
    {"$geoNear", parse_geo_near, kNotInFacets},
    {"$group", parse_group},
    {"$limit", parse_limit},
    {"$lookup", parse_lookup},
    {"$merge", parse_merge, kWrites},
    {"$out", parse_out, kWrites},
    {"$redact", parse_redact, kInStreams},
    {"$sample", parse_sample},
    {"$setWindowFields", parse_set_window_fields},
    {"$skip", parse_skip},
    {"$sort", parse_sort},
    {"$sortByCount", parse_sort_by_count},
    {"$unionWith", parse_union_with},
    {"$unwind", parse_unwind},
    {"$collStats", parse_coll_stats, kFirst},
    {"$indexStats", parse_index_stats, kFirst},
    {"$currentOp", parse_current_op, kOnAdmin},
    {"$listClusterCatalog", parse_list_cluster_catalog, kWithoutCollection},
    {"$listLocalSessions", parse_list_local_sessions, kWithoutCollection},
    {"$listSessions", parse_list_sessions, kFirst},
    {"$shardedDataDistribution", parse_node_source<Origin::kMerger>, kOnAdmin},
    {kPackBucketsStage, parse_pack_buckets},
    {kMaterializedStage, parse_materialized, kFirst},
};

constexpr std::string_view kUnsupportedStages[] = {
    "$listCatalog",       "$listSampledQueries",
    "$listSearchIndexes", "$planCacheStats",
    "$querySettings",     "$queryStats",
    "$rankFusion",        "$score",
    "$scoreFusion",       "$search",
    "$searchMeta",        "$vectorSearch",
};

const StageType& find_stage_type(std::string_view name) {
  for (const StageType& type : kStageTypes) {
    if (type.name == name) return type;
  }
  for (const std::string_view known : kUnsupportedStages) {
    if (name == known) unsupported(fmt::format("the stage {}", name));
  }
  fail(ErrorCode{40324}, "Unrecognized pipeline stage name: '{}'", name);
}

Element only_field(Value stage) {
  if (!stage.is_document()) {
    fail(ErrorCode::kTypeMismatch, "Each element of the 'pipeline' array must be an object");
  }
  if (stage.as_document().count() != 1) {
    fail(ErrorCode{40323}, "A pipeline stage specification object must contain exactly one field.");
  }
  return stage.as_document().front();
}

// The rule reaches into nested pipelines, where the stages that write have errors of their own.
void require_allowed_in_facet(DocumentView stage, bool is_nested = false) {
  const auto [name, value] = stage.front();
  const auto* type = std::ranges::find(kStageTypes, name, &StageType::name);
  const bool is_forbidden = type == std::end(kStageTypes)
                                ? std::ranges::count(kUnsupportedStages, name) != 0
                                : type->has(kNotInFacets) && !(is_nested && type->has(kWrites));
  if (is_forbidden) {
    fail(ErrorCode{40600}, "{} is not allowed to be used within a $facet stage", name);
  }
  if (name != "$lookup" && name != "$unionWith") return;
  const Value nested = value.is_document() ? value.as_document()["pipeline"] : Value();
  for (const Element& inner : nested.is_array() ? nested.as_document() : DocumentView()) {
    if (inner.value.is_document()) require_allowed_in_facet(inner.value.as_document(), true);
  }
}

void require_allowed(const StageType& type, StageContext context, bool is_first) {
  if (context == StageContext::kUpdate && !type.has(kInUpdates)) {
    fail(ErrorCode::kInvalidOptions, "{} is not allowed to be used within an update", type.name);
  }
  if (!is_first && type.has(kFirst)) {
    fail(ErrorCode{40602}, "{} is only valid as the first stage in a pipeline", type.name);
  }
}

void require_allowed_in_stream(const StageType& type, const StageType& previous) {
  if (previous.has(kLast)) {
    fail(ErrorCode{7182802}, "{} must be the last stage in the pipeline", previous.name);
  }
  if (!type.has(kInStreams)) {
    fail(ErrorCode::kIllegalOperation, "{} is not permitted in a $changeStream pipeline",
         type.name);
  }
}

void require_suitable_namespace(const StageType& first, const Namespace& ns) {
  const bool has_collection = ns.collection() != kNoCollection;
  if (first.has(kWithoutCollection) == has_collection) {
    fail(ErrorCode::kInvalidNamespace, "{} {} be run with {{aggregate: 1}}", first.name,
         has_collection ? "must" : "needs a collection, and cannot");
  }
  if (first.has(kOnAdmin) && ns.database() != "admin") {
    fail(ErrorCode::kInvalidNamespace, "{} must be run on the admin database", first.name);
  }
}

void require_bounded_length(std::size_t stages, const Environment& environment) {
  constexpr ErrorCode kTooLong{7749501};
  if (stages > kMaxStages) fail(kTooLong, "A pipeline may have no more than {} stages", kMaxStages);
  if (stages + environment.outer_stages > kMaxStagesPassed) {
    fail(kTooLong, "A nested pipeline and the stages after it may have no more than {} in all",
         kMaxStagesPassed);
  }
}

class FailingStage final : public Stage {
 public:
  FailingStage(std::string_view name, Value spec, Error error)
      : Stage(name, spec), error_(std::move(error)) {}

  std::unique_ptr<Source> open(Opening) const override { throw Error(error_); }

 private:
  Error error_;
};

}  // namespace

DocumentView StageSpec::document(int code_if_not) const {
  if (!value.is_document()) {
    fail(ErrorCode{code_if_not}, "{} takes an object, not {}", name, type_name(value.type()));
  }
  return value.as_document();
}

void require_known_stages(DocumentView array) {
  for (const Element& stage : array) {
    const std::string_view name = only_field(stage.value).name;
    if (std::ranges::count(kUnsupportedStages, name) == 0) find_stage_type(name);
  }
}

Stages parse_stages(DocumentView array, const Environment& environment, StageContext context) {
  Stages stages;
  const StageType* first = nullptr;
  const StageType* previous = nullptr;
  std::size_t left = array.count();
  require_bounded_length(left, environment);
  for (const Element& element : array) {
    const auto [name, value] = only_field(element.value);
    if (context == StageContext::kFacet) require_allowed_in_facet(element.value.as_document());
    if (std::ranges::count(kUnsupportedStages, name) != 0) environment.note_unstable(name);
    const StageType& type = find_stage_type(name);
    require_allowed(type, context, first == nullptr);
    if (previous != nullptr && change_stream_of(stages) != nullptr) {
      require_allowed_in_stream(type, *previous);
    }
    if (output_of(stages) != nullptr) {
      fail(ErrorCode{40601}, "{} can only be the last stage of a pipeline", previous->name);
    }
    if (type.has(kWrites) && environment.pipeline_depth > 0) {
      fail(ErrorCode{51047}, "{} is not allowed in the pipeline of another stage", name);
    }
    type.parse({name, value, environment, stages, --left, first == nullptr});
    previous = &type;
    if (first == nullptr) first = &type;
  }
  if (context != StageContext::kPipeline) return stages;
  if (change_stream_of(stages) != nullptr) {
    end_change_stream(stages);
    return stages;
  }
  require_suitable_namespace(first != nullptr ? *first : StageType{"An empty pipeline"},
                             environment.ns);
  return stages;
}

void trace_needs(std::span<const StagePtr> stages, NeededFields& needed) {
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) (*stage)->trace_needs(needed);
}

std::unique_ptr<Source> open_stages(std::span<const StagePtr> stages, Opening opening) {
  if (stages.empty()) return std::move(opening.input);
  auto* const scan = dynamic_cast<ParallelScan*>(opening.input.get());
  if (scan != nullptr && !scan->has_taken_over()) {
    const Stages rest = scan->take_over(stages, opening.needed);
    return open_stages(rest, std::move(opening));
  }
  // What is needed of the output of each stage but the last.
  std::vector<NeededFields> needs(stages.size() - 1);
  const auto needed_after = [&](std::size_t index) -> const NeededFields& {
    return index < needs.size() ? needs[index] : opening.needed;
  };
  for (std::size_t index = needs.size(); index > 0; --index) {
    needs[index - 1] = needed_after(index);
    stages[index]->trace_needs(needs[index - 1]);
  }
  std::unique_ptr<Source> source = std::move(opening.input);
  for (std::size_t index = 0; index < stages.size(); ++index) {
    source = stages[index]->open({std::move(source), opening.environment, needed_after(index)});
  }
  return source;
}

Environment nested_environment(const Environment& outer, Namespace ns) {
  Environment nested = outer;
  nested.ns = std::move(ns);
  if (++nested.pipeline_depth > kMaxPipelineDepth) {
    fail(ErrorCode{232}, "Pipelines may nest no more than {} deep", kMaxPipelineDepth);
  }
  return nested;
}

Environment nested_environment(const StageSpec& holder, Namespace ns) {
  if (ns != holder.environment.ns) refuse_raw_buckets(ns, holder.name);
  Environment nested = nested_environment(holder.environment, std::move(ns));
  nested.outer_stages += holder.later_stages;
  return nested;
}

StagePtr make_failing_stage(std::string_view name, Value spec, const Error& error) {
  return std::make_shared<FailingStage>(name, spec, error);
}

}  // namespace ostraca::query
