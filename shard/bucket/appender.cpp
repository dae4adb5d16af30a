#include "shard/bucket/appender.h"

#include <algorithm>

#include "server/net/task.h"
#include "shard/index/series_entries.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {

Appender::Appender(Writer& writer, const CatalogEntry& entry)
    : writer_(writer),
      entry_(entry),
      collection_(*entry.collection),
      definition_(*collection_.series) {}

void Appender::add(DocumentView document) {
  const Measurement row = measurement_of(definition_, document);
  const Value meta = definition_.meta_of(document);
  identify_meta(meta, scratch_);
  const auto [number, is_new] = metas_.insert(scratch_);
  if (is_new) additions_.push_back({.meta = meta, .name = name_key(collection_.table, scratch_)});
  additions_[number].rows.push_back(row);
}

void Appender::finish(Origin origin) {
  // The slow part comes before the locks.
  std::vector<std::string_view> names;
  for (Addition& addition : additions_) {
    net::cooperate();
    sort_by_time(addition.rows);
    addition.buckets = pack(definition_, addition.rows);
    names.emplace_back(addition.name);
  }
  // Of two batches for the same series, the second waits at its first lock, with nothing to redo.
  std::ranges::sort(names);
  if (!writer_.in_transaction()) {
    for (const std::string_view name : names) writer_.lock(name);
  }
  for (const Addition& addition : additions_) write(addition, origin);
}

void Appender::write(const Addition& addition, Origin origin) {
  net::cooperate();
  const std::optional<SeriesId> known = claim(addition.name);
  const SeriesId series = known ? *known : create(addition);
  const TableId table = collection_.table;
  const std::uint64_t unordered = writer_.in_transaction() ? kUnorderedNumber : 0;
  const Document description =
      BucketDescription{special_fields(definition_), addition.meta}.encode();
  for (const PackedBucket& bucket : addition.buckets) {
    const std::uint64_t number = writer_.new_record_number(collection_);
    // A new series has nothing to merge them with.
    std::string key;
    if (known) {
      key = fresh_key(table, series, number | unordered);
    } else if (&bucket == &addition.buckets.back()) {
      key = tail_key(table, series);
    } else {
      key = sealed_key(table, series, bucket.times, number);
    }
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

BucketDescription BucketDescription::decode(DocumentView encoded) {
  return {{encoded["t"].as_string(), encoded["m"].as_string()}, encoded["v"]};
}

Document BucketDescription::encode() const {
  return {{"t", fields.time}, {"m", fields.meta}, {"v", meta}};
}

}  // namespace ostraca::shard
