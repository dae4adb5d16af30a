#include "shard/bucket/series_audit.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/validate.h"
#include "server/net/task.h"
#include "shard/bucket/bucket_cursor.h"
#include "shard/bucket/measurements.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {
namespace {

void require_sound(bool condition) {
  if (!condition) fail(ErrorCode::kUnsupportedFormat, "A series is damaged");
}

void check_name(const Snapshot& snapshot, const Collection& collection, const Series& series) {
  std::string meta;
  identify_meta(series.meta, meta);
  std::string id;
  require_sound(snapshot.get(name_key(collection.table, meta), id) && id == bytes_of(series.id));
}

// Returns how many measurements the series has.
std::int64_t check_buckets(const TimeSeries& definition, BucketCursor& cursor, const Series& series,
                           FunctionRef<void(DocumentView)> visit) {
  std::int64_t count = 0;
  std::int64_t sealed_until = INT64_MIN;
  for (cursor.open(series); cursor.next(); net::check_interrupt()) {
    const Bucket& bucket = cursor.bucket();
    Arena arena;
    Measurements rows;
    unpack(definition, bucket, series.meta, arena, rows);
    require_sound(std::ranges::is_sorted(rows, {}, &Measurement::time) &&
                  rows.front().time == bucket.first_time().millis &&
                  rows.back().time == bucket.last_time().millis &&
                  rows.back().time <= cursor.place().last_time);
    if (!cursor.is_fresh()) {
      require_sound(std::exchange(sealed_until, rows.back().time) <= rows.front().time);
    }
    for (const Measurement& row : rows) {
      validate_document(row.document.bytes());
      visit(row.document);
    }
    count += std::ssize(rows);
  }
  return count;
}

// An index that starts with no meta field is not in the directory, and has no entries.
std::vector<Audit::OfIndex> as_listed(const Collection& collection,
                                      const std::vector<Audit::OfIndex>& of_directory) {
  std::vector<Audit::OfIndex> listed;
  for (const Index& index : std::span(collection.indexes).subspan(1)) {
    if (!index.ready) continue;
    const auto table = [](const Audit::OfIndex& found) { return found.index->table; };
    const auto found = std::ranges::find(of_directory, index.table, table);
    listed.push_back(found == of_directory.end() ? Audit::OfIndex() : *found);
    listed.back().index = &index;
  }
  return listed;
}

}  // namespace

Audit audit_series(const Snapshot& snapshot, const Collection& collection,
                   FunctionRef<void(DocumentView)> visit) {
  const TimeSeries& definition = *collection.series;
  Audit audit = audit_collection(snapshot, definition.directory, [](DocumentView) {});
  audit.indexes = as_listed(collection, audit.indexes);
  audit.records = audit.invalid_records;
  if (audit.invalid_records != 0) return audit;
  BucketCursor cursor(snapshot, collection.table);
  for_each_series(snapshot, definition, [&](const Series& series) {
    try {
      check_name(snapshot, collection, series);
      audit.records += check_buckets(definition, cursor, series, visit);
    } catch (const Error& error) {
      net::check_interrupt();
      if (error.code() == ErrorCode::kSnapshotTooOld) throw;
      ++audit.invalid_records;
      if (audit.corrupt_records.size() == Audit::kMaxExamples) return;
      audit.corrupt_records.push_back({{"key", to_hex(head_key(definition, series.id))}});
    }
  });
  snapshot.require_live(collection.table);
  return audit;
}

}  // namespace ostraca::shard
