#include "shard/bucket/appender.h"

#include <algorithm>

#include "server/net/task.h"
#include "shard/bucket/description.h"
#include "shard/index/series_entries.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {
namespace {

// Sealed buckets ascend in time and end with the tail. From the first that would not, all are
// fresh.
void demote_overlapping(std::vector<PackedBucket>& buckets, bool may_seal) {
  std::int64_t sealed_until = INT64_MIN;
  for (PackedBucket& bucket : buckets) {
    if (!may_seal || bucket.times.first < sealed_until) bucket.kind = BucketKey::Kind::kFresh;
    may_seal = bucket.kind == BucketKey::Kind::kSealed;
    sealed_until = bucket.times.last;
  }
}

}  // namespace

Appender::Appender(Writer& writer, const CatalogEntry& entry)
    : writer_(writer),
      entry_(entry),
      collection_(*entry.collection),
      definition_(*collection_.series) {}

void Appender::add(DocumentView document) {
  const Measurement row = measurement_of(definition_, document);
  addition_for(definition_.meta_of(document)).rows.push_back(row);
}

void Appender::add(Value meta, PackedBucket bucket, std::optional<SeriesId> continued) {
  Addition& addition = addition_for(meta);
  if (addition.buckets.empty()) addition.continued = continued;
  addition.buckets.push_back(std::move(bucket));
}

Appender::Addition& Appender::addition_for(Value meta) {
  identify_meta(meta, scratch_);
  const auto [number, is_new] = metas_.insert(scratch_);
  if (is_new) additions_.push_back({.meta = meta, .name = name_key(collection_.table, scratch_)});
  return additions_[number];
}

void Appender::finish(Origin origin) {
  // The slow part comes before the locks.
  std::vector<std::string_view> names;
  for (Addition& addition : additions_) {
    net::cooperate();
    names.emplace_back(addition.name);
    if (addition.rows.empty()) continue;
    sort_by_time(addition.rows);
    addition.buckets = pack(definition_, addition.rows);
    addition.buckets.back().kind = BucketKey::Kind::kTail;
  }
  // Of two batches for the same series, the second waits at its first lock, with nothing to redo.
  std::ranges::sort(names);
  if (!writer_.in_transaction()) {
    for (const std::string_view name : names) writer_.lock(name);
  }
  for (Addition& addition : additions_) write(addition, origin);
}

void Appender::write(Addition& addition, Origin origin) {
  net::cooperate();
  const std::optional<SeriesId> known = claim(addition.name);
  const SeriesId series = known ? *known : create(addition);
  // A new series has nothing to merge them with.
  demote_overlapping(addition.buckets, !known || known == addition.continued);
  const std::uint64_t unordered = writer_.in_transaction() ? kUnorderedNumber : 0;
  const Document description =
      BucketDescription{special_fields(definition_), addition.meta}.encode();
  for (const PackedBucket& bucket : addition.buckets) {
    const std::uint64_t number = writer_.new_record_number(collection_);
    const std::string key = bucket.key(collection_.table, series, number, unordered);
    writer_.put(key, bucket.bytes.view());
    const Bucket written(bucket.bytes.view());
    writer_.count(collection_, static_cast<std::int64_t>(written.rows()), written.document_bytes());
    if (origin == Origin::kClient) {
      writer_.events().add_insert(entry_, trailing_record_id(key), description);
    }
  }
}

// A transaction takes no lock on a series that exists, so it keeps no other insert waiting. None is
// removed while a transaction has written the collection, but one may have been before that.
std::optional<SeriesId> Appender::claim(const std::string& name) {
  const bool exists = writer_.read(name, scratch_);
  if (writer_.in_transaction() && (!exists || writer_.snapshot().has_changed(name))) {
    writer_.lock(name);
  }
  return exists ? std::optional(decode_as<SeriesId>(scratch_)) : std::nullopt;
}

SeriesId Appender::create(const Addition& addition) {
  const Series series{SeriesId{writer_.new_record_number(collection_)}, addition.meta};
  writer_.put(addition.name, bytes_of(series.id));
  writer_.put(head_key(definition_, series.id), series.to_record(definition_));
  put_series_entries(writer_, collection_.name, series.record(), series.head(definition_));
  return series.id;
}

void put_head(Writer& writer, const Collection& collection, Series series) {
  series.edition = writer.new_record_number(collection);
  writer.put(head_key(*collection.series, series.id), series.to_record(*collection.series));
}

}  // namespace ostraca::shard
