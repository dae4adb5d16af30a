#include "shard/catalog/time_series.h"

namespace ostraca::shard {
namespace {

// It has every series, so it is neither partial nor sparse.
std::optional<Index> index_of_series(const Index& whole, const TimeSeries& series) {
  Builder key;
  for (const auto& [path, kind] : whole.key_pattern()) {
    if (!series.is_meta(path)) break;
    key.add(path, kind);
  }
  if (key.empty()) return std::nullopt;
  Builder spec;
  spec.add("key", key.finish_view());
  for (const auto& [name, value] : whole.spec) {
    const bool is_dropped = name == "key" || name == "partialFilterExpression" ||
                            name == "sparse" || name == "expireAfterSeconds";
    if (!is_dropped) spec.add(name, value);
  }
  return whole.with_spec(spec.finish_view());
}

}  // namespace

std::shared_ptr<const TimeSeries> TimeSeries::of(const Collection& collection) {
  const Value options = collection.options["timeseries"];
  if (!options.is_document()) return nullptr;
  const Index& first = collection.indexes.front();
  const auto series = std::make_shared<TimeSeries>(
      TimeSeries{.time_field = std::string(options.as_document()["timeField"].as_string()),
                 .span_seconds = options.as_document()["bucketMaxSpanSeconds"].to_long(),
                 .directory = {.name = collection.name, .table = first.table, .indexes = {first}}});
  if (const Value meta = options.as_document()["metaField"]; meta.is_string()) {
    series->meta_field = meta.as_string();
  }
  if (const Value seconds = collection.options["expireAfterSeconds"]; seconds.is_number()) {
    series->expire_after_seconds = seconds.to_long();
  }
  series->directory.indexes.front().hidden = true;
  for (const Index& whole : std::span(collection.indexes).subspan(1)) {
    if (auto index = index_of_series(whole, *series)) {
      series->directory.indexes.push_back(std::move(*index));
    }
  }
  return series;
}

}  // namespace ostraca::shard
