// A $lookup that keeps fetching the same few fields of one document.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "deploy/advise/expressions.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "deploy/advise/workload.h"
#include "proto/error.h"
#include "server/query/environment.h"
#include "server/query/match/filter.h"
#include "server/query/pipeline/pipeline.h"
#include "server/query/pipeline/sort_pattern.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::size_t kFewFields = 4;
// These leave documents as they are stored.
constexpr std::string_view kSelectingStages[] = {"$match", "$sort", "$skip", "$limit"};

using Names = std::set<std::string>;

// A pipeline's first $lookup, on equal fields. It refers to the request.
struct Lookup {
  std::vector<Element> before;
  DocumentView spec;
  Value unwind;  // The operand of an $unwind of its result that follows at once, or missing.
  std::vector<Element> after;

  std::string_view option(std::string_view name) const { return spec[name].bytes(); }
};

struct Repeat {
  Lookup newest;
  Names fields;
  Effort effort;
};

std::optional<Lookup> find_lookup(const Request& request) {
  const std::vector<Element> stages = stages_of(request.pipeline);
  auto at = std::ranges::find_if(stages, [](const Element& stage) {
    return std::ranges::count(kSelectingStages, stage.name) == 0;
  });
  if (at == stages.end() || at->name != "$lookup" || request.has_variables) return std::nullopt;
  // One that writes its result is how a copy gets made.
  if (stages.back().name == "$merge" || stages.back().name == "$out") return std::nullopt;
  Lookup lookup{{stages.begin(), at}, fields_of(at->value)};
  if (!lookup.spec["from"].is_string() || !lookup.spec.has("localField")) return std::nullopt;
  if (++at != stages.end() && at->name == "$unwind") {
    const Value path = at->value.is_string() ? at->value : fields_of(at->value)["path"];
    const bool numbers = fields_of(at->value).has("includeArrayIndex");
    if (!numbers && path.identical(fmt::format("${}", lookup.option("as"))))
      lookup.unwind = (at++)->value;
  }
  lookup.after.assign(at, stages.end());
  return lookup;
}

// By the engine's own analysis. Everything, if it cannot parse the stages.
query::NeededFields fields_read_by(std::span<const Element> stages) {
  Builder written;
  push_stages(written, stages);
  const query::Environment environment{.ns = Namespace("any", "any")};
  try {
    const auto pipeline = query::Pipeline::parse(written.finish_view(), environment);
    const query::ScanRequest* scan = pipeline.scan();
    if (scan == nullptr) return query::NeededFields::everything();
    query::NeededFields needed = scan->needed;
    if (scan->filter) scan->filter->add_needed_fields(needed);
    if (scan->sort) scan->sort->add_needed_fields(needed);
    return needed;
  } catch (const Error&) {
    return query::NeededFields::everything();
  }
}

// The names just below `path`. Empty if all that is there is needed.
Names names_below(const query::NeededFields& needed, std::string_view path) {
  Names names;
  for (const std::string_view wanted : needed.paths()) {
    if (query::is_within(path, wanted)) return {};
    if (!path.empty() && !query::is_within(wanted, path)) continue;
    const std::string_view rest = wanted.substr(path.empty() ? 0 : path.size() + 1);
    names.emplace(rest.substr(0, rest.find('.')));
  }
  return names;
}

bool only_picks_fields(const Element& stage) {
  return stage.name == "$project" &&
         std::ranges::all_of(fields_of(stage.value), [](const Element& field) {
           const bool is_flag = field.value.is_number() || field.value.type() == Type::kBool;
           return is_flag && is_plain_name(field.name);
         });
}

// Of the foreign document. Empty if the lookup needs it whole, or does more than fetch it.
Names fetched_fields(const Lookup& lookup) {
  const std::vector<Element> inner = stages_of(fields_of(lookup.spec["pipeline"]));
  if (!std::ranges::all_of(inner, only_picks_fields)) return {};
  if (!inner.empty()) return names_below(fields_read_by(inner), {});
  return names_below(fields_read_by(lookup.after), lookup.option("as"));
}

bool finds_one_document(const Subject& subject, const Lookup& lookup) {
  const Collection* foreign = subject.database.find(lookup.option("from"));
  if (foreign == nullptr ||
      !subject.collection.sample.array_on(lookup.option("localField")).empty()) {
    return false;
  }
  return std::ranges::any_of(foreign->indexes, [&](const Index& index) {
    return index.is_unique() && index.is_complete() && index.key().count() == 1 &&
           index.key().has(lookup.option("foreignField"));
  });
}

bool is_copied_already(const Sample& sample, const Repeat& repeat) {
  return std::ranges::all_of(repeat.fields, [&](const std::string& field) {
    return sample.find(fmt::format("{}.{}", repeat.newest.option("as"), field)) != nullptr;
  });
}

std::string copy_fields(const Subject& subject, const Repeat& repeat, const std::string& copy) {
  const Lookup& lookup = repeat.newest;
  Builder picked;
  if (!repeat.fields.contains("_id")) picked.add("_id", 0);
  for (const std::string& field : repeat.fields) picked.add(field, 1);
  const Document join{{"from", lookup.spec["from"]},
                      {"localField", lookup.spec["localField"]},
                      {"foreignField", lookup.spec["foreignField"]},
                      {"pipeline", Array{Document{{"$project", picked.finish_view()}}}},
                      {"as", copy}};
  // $merge finds a document by its _id and its shard key.
  Names kept{copy};
  if (const std::optional<Sharding>& sharding = subject.collection.sharding) {
    for (const Element& field : sharding->key)
      kept.emplace(field.name.substr(0, field.name.find('.')));
  }
  Builder projection;
  for (const std::string& field : kept) projection.add(field, 1);
  const Document merge{{"into", subject.collection.name}, {"whenNotMatched", "discard"}};
  return call(
      subject.handle(), "aggregate",
      {Array{Document{{"$lookup", join}}, Document{{"$unwind", '$' + copy}},
             Document{{"$project", projection.finish_view()}}, Document{{"$merge", merge}}}});
}

// The newest run's pipeline, with the copy standing in for the join.
std::string rewrite(const Subject& subject, const Lookup& lookup, const std::string& copy) {
  const std::string_view as = lookup.option("as");
  const std::string value = '$' + copy;
  Builder pipeline;
  push_stages(pipeline, lookup.before);
  if (lookup.unwind.is_missing()) {
    const Document list{{"$cond", Array{value, Array{value}, Array{}}}};
    pipeline.push(Document{{"$set", Document{{as, list}}}});
  } else {
    if (!fields_of(lookup.unwind)["preserveNullAndEmptyArrays"].truthy()) {
      pipeline.push(Document{{"$match", Document{{copy, Document{{"$exists", true}}}}}});
    }
    if (as != copy) pipeline.push(Document{{"$set", Document{{as, value}}}});
  }
  if (as != copy) pipeline.push(Document{{"$unset", copy}});
  push_stages(pipeline, lookup.after);
  return call(subject.handle(), "aggregate", {pipeline.finish_array()});
}

Finding describe_lookup(const Subject& subject, const Repeat& repeat) {
  const Lookup& lookup = repeat.newest;
  const std::string copy = free_name(lookup.option("as"), subject.collection.sample);
  const std::string from = quote(lookup.option("from"));
  std::string fields;
  for (const std::string& field : repeat.fields)
    fields += (fields.empty() ? "" : ", ") + quote(field);
  return {.problem = fmt::format("A $lookup keeps fetching a few fields of {}", from),
          .evidence = fmt::format("It follows {} to one document, of which only {} {} used.",
                                  quote(lookup.option("localField")), fields,
                                  repeat.fields.size() == 1 ? "is" : "are"),
          .cost = fmt::format("{} joined, for {} in {}.",
                              counted(repeat.effort.whole_runs(), "profiled run"),
                              counted(static_cast<std::int64_t>(repeat.effort.returned), "row"),
                              duration_text(static_cast<std::int64_t>(repeat.effort.millis))),
          .remedy = fmt::format("Extended Reference pattern: keep a copy of those fields in {}, "
                                "and write it with each new document. Run the first command again "
                                "when they change in {}. The second is the query without the join.",
                                quote(copy), from),
          .commands = {copy_fields(subject, repeat, copy), rewrite(subject, lookup, copy)}};
}

}  // namespace

void find_repeated_lookups(const Subject& subject) {
  if (subject.collection.is_time_series()) return;
  std::map<std::vector<std::string_view>, Repeat> repeats;
  for (const Request& request : subject.collection.requests) {
    const std::optional<Lookup> lookup = find_lookup(request);
    if (!lookup || !finds_one_document(subject, *lookup)) continue;
    Names fields = fetched_fields(*lookup);
    if (fields.empty() || fields.size() > kFewFields) continue;
    const std::vector key{lookup->option("from"), lookup->option("localField"),
                          lookup->option("foreignField")};
    Repeat& repeat = repeats.try_emplace(key, Repeat{*lookup}).first->second;
    repeat.fields.merge(fields);
    repeat.effort += request.effort;
  }
  for (const auto& [key, repeat] : repeats) {
    if (repeat.effort.whole_runs() < kRepeatedRuns || repeat.fields.size() > kFewFields) continue;
    if (is_copied_already(subject.collection.sample, repeat)) continue;
    subject.findings.push_back(describe_lookup(subject, repeat));
  }
}

}  // namespace ostraca::deploy::advise
