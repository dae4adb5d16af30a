// A $group that is computed again and again from the same documents.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "deploy/advise/conditions.h"
#include "deploy/advise/expressions.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "deploy/advise/workload.h"
#include "proto/key.h"
#include "server/query/pipeline/materializable.h"

namespace ostraca::deploy::advise {
namespace {

// Holds the original key inside a wider one.
constexpr std::string_view kInnerKey = "group";

// A pipeline, cut around its first $group. It refers to the request.
struct Grouping {
  const Request* request = nullptr;
  DocumentView filter;  // Of a $match at the start.
  std::vector<Element> between;
  DocumentView group;
  std::vector<Element> after;
};

// The runs that differ only in the values in their filters, and in what follows the $group.
struct Repeat {
  std::vector<Grouping> runs;  // The newest first.
  Effort effort;
};

// Groups that serve every run, and how the newest run would read them.
struct Summary {
  Array stages;
  Array reading;
};

std::optional<Grouping> find_grouping(const Request& request) {
  const std::vector<Element> stages = stages_of(request.pipeline);
  const auto group = std::ranges::find(stages, "$group", &Element::name);
  if (group == stages.end() || request.has_variables) return std::nullopt;
  const Element& first = stages.front();
  if (first.name == query::kMaterializedStage) return std::nullopt;
  const bool filters = first.name == "$match";
  return Grouping{&request,
                  filters ? fields_of(first.value) : DocumentView(),
                  {stages.begin() + (filters ? 1 : 0), group},
                  fields_of(group->value),
                  {group + 1, stages.end()}};
}

bool stores_result(const Grouping& run) {
  return !run.after.empty() &&
         (run.after.back().name == "$merge" || run.after.back().name == "$out");
}

std::string shape_of(const Grouping& run) {
  Builder shape;
  for (const Element& condition : run.filter) shape.push(condition.name);
  push_stages(shape, run.between);
  return encode_key(shape.push(run.group).push(run.request->collation).finish_view());
}

bool varies(const Repeat& repeat, const Element& condition) {
  return std::ranges::any_of(repeat.runs, [&](const Grouping& run) {
    return !run.filter[condition.name].identical(condition.value);
  });
}

// Where a group's key has the stored field: "" for all of it, or ".name". Empty if it has not.
std::optional<std::string> place_in_key(Value key, std::string_view path) {
  const std::string reference = fmt::format("${}", path);
  if (key.identical(reference)) return "";
  if (!key.is_document()) return std::nullopt;
  for (const auto& [name, value] : key.as_document()) {
    if (is_plain_name(name) && value.identical(reference)) return fmt::format(".{}", name);
  }
  return std::nullopt;
}

// A filter on the documents then selects whole groups, if the field is in their key.
bool may_filter_groups(const Repeat& repeat, std::string_view path, const Sample& sample) {
  const Grouping& newest = repeat.runs.front();
  const auto is_unwind = [](const Element& stage) { return stage.name == "$unwind"; };
  if (!is_indexable(path) || !sample.array_on(path).empty() ||
      !std::ranges::all_of(newest.between, is_unwind)) {
    return false;
  }
  // A range would select several of the widened groups, which the reader would have to combine.
  return place_in_key(newest.group["_id"], path) ||
         std::ranges::all_of(repeat.runs,
                             [&](const Grouping& run) { return is_equality(run.filter[path]); });
}

// Inside a document, a missing value and null would be two keys where $group has one.
OwnedValue null_if_missing(Value key, const Sample& sample) {
  const bool is_path = key.is_string() && key.as_string().starts_with('$');
  const bool is_operator = key.is_document() && key.as_document().front().name.starts_with('$');
  if (is_path ? sample.always_has(key.as_string().substr(1)) : !is_operator) return OwnedValue(key);
  return OwnedValue(Document{{"$ifNull", Array{key, Value::null()}}});
}

// Conditions that every run has stay in the summary. The fields of the others go into its key.
// Empty if that cannot be done.
std::optional<Summary> summarize(const Repeat& repeat, const Sample& sample) {
  const Grouping& newest = repeat.runs.front();
  const Value key = newest.group["_id"];
  Builder fixed;
  std::vector<Element> varying;
  for (const Element& condition : newest.filter) {
    if (!varies(repeat, condition)) {
      fixed.add(condition.name, condition.value);
    } else if (may_filter_groups(repeat, condition.name, sample)) {
      varying.push_back(condition);
    } else {
      return std::nullopt;
    }
  }

  const bool widens = std::ranges::any_of(
      varying, [&](const Element& condition) { return !place_in_key(key, condition.name); });
  const std::string inner = widens ? fmt::format("_id.{}", kInnerKey) : "_id";
  std::vector<std::string> names{std::string(kInnerKey)};
  Builder wide_key;
  Builder selection;
  for (const auto& [path, condition] : varying) {
    if (const std::optional<std::string> place = place_in_key(key, path)) {
      selection.add(inner + *place, condition);
      continue;
    }
    std::string name = plain_name(path);
    while (contains(names, name)) name += '_';
    wide_key.add(name, null_if_missing(fmt::format("${}", path), sample));
    selection.add("_id." + name, condition);
    names.push_back(std::move(name));
  }
  wide_key.add(kInnerKey, null_if_missing(key, sample));

  Builder group;
  for (const auto& [name, value] : newest.group) {
    group.add(name, name == "_id" && widens ? Value(wide_key.finish_view()) : value);
  }
  Builder stages;
  if (!fixed.empty()) stages.push(Document{{"$match", fixed.finish_view()}});
  push_stages(stages, newest.between);
  stages.push(Document{{"$group", group.finish_view()}});
  Builder reading;
  if (!selection.empty()) reading.push(Document{{"$match", selection.finish_view()}});
  if (widens) reading.push(Document{{"$set", Document{{"_id", '$' + inner}}}});
  push_stages(reading, newest.after);
  return Summary{stages.finish_array(), reading.finish_array()};
}

// By a materialized view, or by a pipeline that stores its groups.
bool is_kept_already(const Subject& subject, const Summary& summary) {
  const auto computes_it = [&](DocumentView pipeline) {
    return Value(query::stages_through_group(pipeline)).identical(summary.stages);
  };
  for (const auto& [name, view] : subject.database.views) {
    if (view["materialized"].truthy() && view["viewOn"].identical(subject.collection.name) &&
        computes_it(fields_of(view["pipeline"]))) {
      return true;
    }
  }
  return std::ranges::any_of(subject.collection.requests, [&](const Request& request) {
    const std::optional<Grouping> run = find_grouping(request);
    return run && stores_result(*run) && computes_it(request.pipeline);
  });
}

void keep_in_view(const Subject& subject, const Summary& summary, DocumentView collation,
                  std::string_view name, Finding& finding) {
  // A view does not inherit its collection's.
  if (collation.empty()) collation = fields_of(subject.collection.options["collation"]);
  const Document options{{"viewOn", subject.collection.name},
                         {"pipeline", summary.stages},
                         {"collation", collation.empty() ? Value() : Value(collation)},
                         {"materialized", true}};
  finding.remedy = fmt::format(
      "Computed pattern: the materialized view {} keeps the groups with each "
      "write, so they are never stale.",
      quote(name));
  finding.commands = {
      call(database_handle(subject.database.name), "createCollection", {name, options})};
}

void keep_by_merge(const Subject& subject, const Summary& summary, DocumentView collation,
                   std::string_view name, Finding& finding) {
  Builder pipeline;
  push_stages(pipeline, stages_of(summary.stages.view()));
  pipeline.push(Document{{"$merge", Document{{"into", name}, {"whenMatched", "replace"}}}});
  const Document options{{"collation", collation}};
  finding.remedy += fmt::format(
      "Computed pattern: store the groups in {}, by running the first "
      "command as often as they must be fresh. It does not remove a "
      "group that has lost all its documents.",
      quote(name));
  finding.commands = {
      call(subject.handle(), "aggregate",
           {pipeline.finish_array(), collation.empty() ? Value() : Value(options)})};
}

Finding describe_group(const Subject& subject, const Repeat& repeat, const Summary& summary) {
  const Grouping& newest = repeat.runs.front();
  const std::string name = subject.claim_name(subject.collection.name + "_summary");
  Finding finding{.problem = "The same $group is computed again and again",
                  .evidence = fmt::format("The profiler saw the $group by {} run {}.",
                                          literal(newest.group["_id"]),
                                          counted(repeat.effort.whole_runs(), "time")),
                  .cost = effort_text(repeat.effort)};
  const std::optional<std::string> obstacle = query::why_not_materializable(summary.stages.view());
  if (subject.database.is_ostraca && !obstacle) {
    keep_in_view(subject, summary, newest.request->collation, name, finding);
  } else {
    if (subject.database.is_ostraca) {
      finding.remedy =
          fmt::format("A materialized view cannot keep it: {}. ", printable(*obstacle));
    }
    keep_by_merge(subject, summary, newest.request->collation, name, finding);
  }
  finding.remedy += " The second command is the query, rewritten.";
  finding.commands.push_back(
      call(collection_handle(subject.database.name, name), "aggregate", {summary.reading}));
  return finding;
}

}  // namespace

void find_repeated_groups(const Subject& subject) {
  std::map<std::string, Repeat> repeats;
  for (const Request& request : subject.collection.requests) {
    std::optional<Grouping> run = find_grouping(request);
    if (!run || stores_result(*run)) continue;
    Repeat& repeat = repeats[shape_of(*run)];
    repeat.effort += request.effort;
    repeat.runs.push_back(std::move(*run));
  }
  for (const auto& [shape, repeat] : repeats) {
    const Effort& effort = repeat.effort;
    if (effort.whole_runs() < kRepeatedRuns || effort.examined_per_run() < kNotableDocuments)
      continue;
    const std::optional<Summary> summary = summarize(repeat, subject.collection.sample);
    if (!summary || is_kept_already(subject, *summary)) continue;
    subject.findings.push_back(describe_group(subject, repeat, *summary));
  }
}

}  // namespace ostraca::deploy::advise
