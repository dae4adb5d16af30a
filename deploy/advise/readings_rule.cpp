// A collection that has a small document for each reading.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "deploy/advise/expressions.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::int64_t kLeastReadings = 1000;
// A few documents a day from each of many sources are more likely orders or visits.
constexpr std::int64_t kLongSeries = 100;
constexpr std::int64_t kLargestReadingBytes = 1024;
constexpr std::int64_t kMinuteMillis = 60'000;
constexpr std::int64_t kHourMillis = 60 * kMinuteMillis;

bool is_top_level(const Field& field) {
  return field.first.size() == 1 && field.first.front() != "_id";
}

// The top-level fields of a collection of readings.
struct Series {
  const Field* time = nullptr;
  const Field* source = nullptr;  // Null if there is only one.
  std::int64_t measures = 0;
};

std::optional<Series> find_series(const Sample& sample) {
  Series series;
  for (const Field& field : sample.fields()) {
    const FieldSummary& summary = field.second;
    if (summary.types.contains(Type::kArray)) return std::nullopt;
    if (!is_top_level(field)) continue;
    if (summary.types.contains(Type::kDate)) {
      const bool is_time = summary.is_always(Type::kDate) && summary.present == sample.size();
      if (!is_time || series.time != nullptr) return std::nullopt;
      series.time = &field;
    } else if (summary.is_measure) {
      ++series.measures;
    } else if (series.source == nullptr || summary.distinct() > series.source->second.distinct()) {
      series.source = &field;
    }
  }
  if (series.time == nullptr || series.measures == 0) return std::nullopt;
  // Sources recur, and whatever else is no number describes the source. An order's status, say,
  // does not follow from its customer.
  const std::int64_t sources = series.source == nullptr ? 1 : series.source->second.distinct();
  if (sample.label_sets() > sources || 5 * sources > 4 * sample.size()) return std::nullopt;
  const FieldSummary& time = series.time->second;
  return time.earliest < time.latest ? std::optional(series) : std::nullopt;
}

bool may_become_time_series(const Collection& collection) {
  const auto is_constraint = [](const Index& index) { return index.is("unique"); };
  return collection.documents >= kLeastReadings && !collection.options["capped"].truthy() &&
         collection.bytes <= collection.documents * kLargestReadingBytes &&
         std::ranges::none_of(collection.requests, &Request::is_update) &&
         std::ranges::none_of(collection.indexes, is_constraint);
}

std::string_view granularity(std::int64_t interval_millis) {
  if (interval_millis >= kHourMillis) return "hours";
  return interval_millis >= kMinuteMillis ? "minutes" : "seconds";
}

// The time and the source need plain names. Returns the field's, after any stages that give it one.
std::string name_plainly(Builder& pipeline, const Path& path, const Sample& sample) {
  if (is_plain_name(path.front())) return path.front();
  std::string name = free_name(path.front(), sample);
  pipeline.push(set_stage({name}, field_expression(path))).push(set_stage(path, "$$REMOVE"));
  return name;
}

std::vector<std::string> copy_readings(const Subject& subject, const Series& series,
                                       std::int64_t interval_millis, std::string_view target) {
  const Collection& collection = subject.collection;
  Builder pipeline;
  Builder options;
  options.add("timeField", name_plainly(pipeline, series.time->first, collection.sample));
  if (series.source != nullptr) {
    options.add("metaField", name_plainly(pipeline, series.source->first, collection.sample));
  }
  options.add("granularity", granularity(interval_millis));
  const Document out{
      {"db", subject.database.name}, {"coll", target}, {"timeseries", options.finish_view()}};
  pipeline.push(Document{{"$out", out}});
  std::vector commands{call(subject.handle(), "aggregate", {pipeline.finish_array()})};
  for (const Index& index : collection.indexes) {
    const Value lifetime = index.spec["expireAfterSeconds"];
    if (lifetime.is_missing() || !index.is_complete()) continue;
    commands.push_back(call(database_handle(subject.database.name), "runCommand",
                            {Document{{"collMod", target}, {"expireAfterSeconds", lifetime}}}));
  }
  return commands;
}

}  // namespace

void find_readings(const Subject& subject) {
  const Collection& collection = subject.collection;
  if (!may_become_time_series(collection)) return;
  const std::optional<Series> series = find_series(collection.sample);
  if (!series) return;

  const FieldSummary& time = series->time->second;
  const double span =
      static_cast<double>(time.latest.millis) - static_cast<double>(time.earliest.millis);
  const std::int64_t sources = collection.sample.label_sets();
  const std::int64_t interval =
      std::llround(span / static_cast<double>(collection.documents) * static_cast<double>(sources));
  if (interval > kHourMillis && collection.documents < kLongSeries * sources) return;
  const std::string by =
      series->source == nullptr ? "" : " by " + quote(series->source->first.front());
  const std::string target = subject.claim_name(collection.name + "_series");
  subject.findings.push_back(
      {.problem = "Each reading is a document of its own",
       .evidence =
           fmt::format("{} each hold a time, {}, and {}. The sample has {}{}, with about {} "
                       "between readings.",
                       counted(collection.documents, "document"),
                       quote(series->time->first.front()), counted(series->measures, "measure"),
                       counted(sources, "source"), by, duration_text(interval)),
       .cost = fmt::format("Every reading repeats its field names and takes an entry in each "
                           "index: {} for each, and {} in all before indexes.",
                           size_text(collection.bytes / collection.documents),
                           size_text(collection.bytes)),
       .remedy = fmt::format("A time-series collection keeps them in compressed buckets. This "
                             "copies them into {}; move the application there, and then drop this "
                             "collection.",
                             quote(target)),
       .commands = copy_readings(subject, *series, interval, target)});
}

}  // namespace ostraca::deploy::advise
