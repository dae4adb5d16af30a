#include "server/commands/raw_buckets.h"

#include <algorithm>
#include <optional>
#include <string>

#include "server/commands/bucket_insertion.h"
#include "server/commands/view_reading.h"
#include "server/query/pipeline/raw_bucket.h"
#include "server/server.h"

namespace ostraca {
namespace {

// These do to the time series what they would do to its buckets.
constexpr std::string_view kPassedOn[] = {"collStats", "compact",     "drop",
                                          "validate",  "dropIndexes", "listIndexes"};
// These come to open_query_or_buckets(), or only name a cursor.
constexpr std::string_view kReading[] = {"find", "aggregate", "count", "distinct", "killCursors"};
// These first stages report on the collection, and read none of it.
constexpr std::string_view kReportingStages[] = {"$collStats", "$indexStats"};

DataService& data_of(Context& context) { return context.server.node().data(); }

std::string_view series_name(std::string_view buckets_name) {
  return buckets_name.substr(query::kRawBucketsPrefix.size());
}

bool is_time_series(DocumentView listed) { return listed["type"].identical("timeseries"); }

// Its entry in listCollections.
std::optional<Document> find_series(Context& context, std::string_view database,
                                    std::string_view name) {
  const Document command{{"listCollections", 1}, {"filter", Document{{"name", name}}}};
  for (Document& listed : data_of(context).list_collections(context, {command, database})) {
    if (listed["name"].identical(name) && is_time_series(listed)) return std::move(listed);
  }
  return std::nullopt;
}

Fields options_of(DocumentView listed) { return {listed["options"].as_document(), "options"}; }

Document describe_buckets(DocumentView series) {
  const Document schema{{"bsonType", "object"}, {"required", Array{"control", "data"}}};
  Builder options;
  options.add("validator", Document{{"$jsonSchema", schema}}).add("clusteredIndex", true);
  for (const auto& [name, value] : options_of(series).all()) {
    // The user's validator is about measurements.
    if (!name.starts_with("validat")) options.add(name, value);
  }
  return {{"name", std::string(query::kRawBucketsPrefix).append(series["name"].as_string())},
          {"type", "collection"},
          {"options", options.finish_view()},
          {"info", series["info"]}};
}

// MongoDB shows the uuid with the buckets alone.
Document without_uuid(DocumentView series) {
  return {{"name", series["name"]},
          {"type", series["type"]},
          {"options", series["options"]},
          {"info", Document{{"readOnly", false}}}};
}

Document run_on_series(const CommandTable::Row& row, Context& context, const Arguments& args) {
  Builder command;
  command.add(args.name(), series_name(args.subject().as_string()));
  for (auto field = ++args.all().begin(); field != args.all().end(); ++field) {
    command.add_raw(field.raw());
  }
  return row.run(context, Arguments(command.finish_view(), args.database()));
}

bool only_reports(const Query& query) {
  const Value first = Fields(query.command, "command").array_or_empty("pipeline").front().value;
  return first.is_document() &&
         std::ranges::count(kReportingStages, first.as_document().front().name) != 0;
}

}  // namespace

Document run_on_raw_buckets(const CommandTable::Row& row, Context& context, const Arguments& args) {
  if (context.route || std::ranges::count(kReading, row.name) != 0) return row.run(context, args);
  const Namespace name = args.collection();
  if (row.name == "create") {
    if (args.has("timeseries")) return run_on_series(row, context, args);
    fail(ErrorCode::kIllegalOperation, "{} needs the option timeseries", name.full());
  }
  const std::optional<Document> series =
      find_series(context, name.database(), series_name(name.collection()));
  if (!series) return row.run(context, args);
  if (std::ranges::count(kPassedOn, row.name) != 0) return run_on_series(row, context, args);
  if (row.name == "insert") {
    return insert_raw_buckets(
        context, args, series_name(name.collection()),
        query::TimeSeriesOptions::parse(options_of(*series).document("timeseries")));
  }
  fail(ErrorCode::kIllegalOperation, "{} cannot be run on {}; run it on {}", row.name, name.full(),
       series_name(name.collection()));
}

void open_query_or_buckets(Context& context, Query& query) {
  const Namespace& name = query.collection();
  std::optional<Document> series;
  if (names_raw_buckets(name.collection()) && !context.route) [[unlikely]] {
    series = find_series(context, name.database(), series_name(name.collection()));
  }
  if (!series) return data_of(context).open(context, query);

  if (query.pipeline->change_stream() != nullptr) unsupported("a change stream of buckets");
  const Fields options = options_of(*series);
  Builder stages;
  if (!only_reports(query))
    stages.push(Document{{query::kPackBucketsStage, options["timeseries"]}});
  const ResolvedView view{.collection = {name.database(), series_name(name.collection())},
                          .stages = stages.finish(),
                          .collation = Document(options.document_or_empty("collation"))};
  open_through_view(context, query, [&](Query& opened) {
    if (&opened == &query) view.raise();
    data_of(context).open(context, opened);
  });
}

std::vector<Document> list_with_raw_buckets(Context& context, const Arguments& args) {
  if (context.route) return data_of(context).list_collections(context, args);
  if (const Value name = args.document_or_empty("filter")["name"]; names_raw_buckets(name)) {
    const auto series = find_series(context, args.database(), series_name(name.as_string()));
    return series ? std::vector{describe_buckets(*series)} : std::vector<Document>();
  }
  std::vector<Document> entries = data_of(context).list_collections(context, args);
  for (std::size_t i = 0, count = entries.size(); i < count; ++i) {
    if (!is_time_series(entries[i])) continue;
    entries.push_back(describe_buckets(entries[i]));
    entries[i] = without_uuid(entries[i]);
  }
  return entries;
}

}  // namespace ostraca
