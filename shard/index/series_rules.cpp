#include "shard/index/series_rules.h"

#include <algorithm>

#include "server/query/match/filter.h"
#include "server/query/needed_fields.h"
#include "server/query/pipeline/time_series_options.h"
#include "shard/catalog/index_kind.h"
#include "shard/catalog/time_series.h"
#include "shard/index/spec.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kTimeKeyNotRanged{880031};
constexpr ErrorCode kTimeKeyNotLast{5914000};
constexpr ErrorCode kMeasurementInShardKey{5914001};
constexpr ErrorCode kWildcardOnMeasurements{7246201};

[[noreturn]] void refuse(ErrorCode code, std::string_view what) {
  fail(code, "A time-series collection cannot have {}", what);
}

void check_key_field(const TimeSeries& series, const Index& index, const Element& field) {
  if (series.is_meta(field.name)) return;
  if (field.name == series.time_field) {
    if (field.value.is_number()) return;
    refuse(ErrorCode::kCannotCreateIndex, "an index that does not keep its time field in order");
  }
  if (index.spec.has("sparse")) {
    refuse(ErrorCode::kInvalidOptions, "a sparse index on measurements");
  }
  if (field.name.ends_with("$**")) {
    refuse(kWildcardOnMeasurements, "a wildcard index on measurements");
  }
  if (!field.value.is_number() && !field.value.identical("2dsphere")) {
    refuse(ErrorCode::kCannotCreateIndex, "a hashed or 2d index on measurements");
  }
}

// Whole buckets expire, so the filter has to hold for a whole series.
void check_expiry(const TimeSeries& series, const Index& index) {
  query::NeededFields tested;
  if (index.partial_filter) index.partial_filter->add_needed_fields(tested);
  const auto is_meta = [&series](const std::string& path) { return series.is_meta(path); };
  if (index.key_pattern().front().name != series.time_field || !index.partial_filter ||
      tested.needs_everything() || !std::ranges::all_of(tested.paths(), is_meta)) {
    refuse(ErrorCode::kInvalidOptions,
           "a TTL index but on its time field, with a partialFilterExpression of meta fields");
  }
}

}  // namespace

Collection new_user_collection(Writer& writer, const Namespace& name, DocumentView options,
                               Uuid uuid) {
  Collection collection = writer.new_collection(name, options, uuid);
  const auto series = TimeSeries::of(collection);
  if (!series || series->meta_field.empty()) return collection;
  if (series->meta_field.starts_with('$') || series->time_field.starts_with('$')) {
    refuse(ErrorCode::kBadValue, "indexed meta and time fields that start with '$'");
  }
  const Document spec = normalize_index_spec(
      Document{{"key", Document{{series->meta_field, 1}, {series->time_field, 1}}},
               {"name", fmt::format("{}_1_{}_1", series->meta_field, series->time_field)}});
  collection.indexes.emplace_back(with_collation(spec, collection.id_index().collator),
                                  writer.new_table());
  return collection;
}

Document series_collection_options(DocumentView time_series) {
  if (time_series.empty()) return {};
  return {{"timeseries", query::TimeSeriesOptions::parse(time_series).encode()}};
}

void check_series_index(const Collection& collection, const Index& index) {
  const TimeSeries* series = collection.series.get();
  if (series == nullptr) return;
  if (index.unique || index.prepare_unique) refuse(ErrorCode::kInvalidOptions, "a unique index");
  if (index.kind->name == "text") refuse(ErrorCode::kInvalidOptions, "a text index");
  for (const Element& field : index.key_pattern()) check_key_field(*series, index, field);
  if (index.expire_after_seconds) check_expiry(*series, index);
  if (index.partial_filter && index.collator != collection.id_index().collator) {
    refuse(ErrorCode::kIndexOptionsConflict, "a partial index with a collation of its own");
  }
}

void check_series_shard_key(const Collection& collection, DocumentView pattern, bool unique) {
  const auto series = TimeSeries::of(collection);
  if (!series) return;
  if (unique) refuse(ErrorCode::kInvalidOptions, "a unique shard key");
  std::size_t later_fields = pattern.count();
  for (const auto& [path, kind] : pattern) {
    --later_fields;
    if (series->is_meta(path)) continue;
    if (path != series->time_field) {
      refuse(kMeasurementInShardKey, "a shard key of other than its meta and time fields");
    }
    if (later_fields != 0) refuse(kTimeKeyNotLast, "a shard key with fields after the time field");
    if (!kind.is_number()) refuse(kTimeKeyNotRanged, "a shard key that hashes the time field");
  }
}

}  // namespace ostraca::shard
