#include "shard/bucket/series_writer.h"

#include <algorithm>
#include <ranges>

#include "server/net/task.h"
#include "shard/index/rollups.h"
#include "shard/transaction/rider.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {
namespace {

// Of documents as BSON, which take far less in buckets.
constexpr std::size_t kFullBytes = std::size_t{4} << 20;
// What a measurement may cost besides its bytes, if it is the only one of its series.
constexpr std::size_t kBytesPerInsert = 64;

}  // namespace

// A bucket as it was when the step began. An erased row has an empty document.
struct SeriesWriter::Loaded {
  Arena arena;
  Measurements rows;
  std::string key;
  std::size_t erased = 0;
};

struct SeriesWriter::Edited {
  Edited(Snapshot state, TableId table, SeriesId id)
      : snapshot(std::move(state)), cursor(snapshot, table, id) {}

  std::string head;
  Series series;
  Snapshot snapshot;
  BucketCursor cursor;
  std::map<std::string, Loaded, std::less<>> buckets;
  Loaded* latest = nullptr;  // Where the next measurement is likely to be.
  bool has_changed = false;  // Besides the loaded buckets.
};

SeriesWriter::SeriesWriter(Writer& writer, const CatalogEntry& entry, std::string bookmark)
    : writer_(writer),
      entry_(entry),
      collection_(*entry.collection),
      definition_(*collection_.series),
      appender_(writer, entry),
      bookmark_(std::move(bookmark)) {}

SeriesWriter::~SeriesWriter() = default;

bool SeriesWriter::is_full() const {
  const std::size_t for_views = writer_.rider() ? writer_.rider()->byte_size() : 0;
  return bytes_ + arena_.used_bytes() + for_views >= kFullBytes;
}

void SeriesWriter::insert(DocumentView document) {
  appender_.add(document);
  bytes_ += document.byte_size() + kBytesPerInsert;
  update_rollups(writer_, collection_, {}, std::nullopt, document);
}

SeriesWriter::Edited* SeriesWriter::lock_series(SeriesId id) {
  const auto [place, is_new] = edited_.try_emplace(id);
  if (!is_new) return place->second.get();
  writer_.lock(head_key(definition_, id));
  auto edited = std::make_unique<Edited>(writer_.snapshot(), collection_.table, id);
  const std::optional<Series> series =
      Series::find(edited->snapshot, definition_, id, edited->head);
  if (!series) return nullptr;
  edited->series = *series;
  // An open cursor holds on to blocks of the store.
  bytes_ += kFullBytes / kMaxBucketRows;
  return (place->second = std::move(edited)).get();
}

SeriesWriter::Edited* SeriesWriter::lock_series(Value meta) {
  identify_meta(meta, scratch_);
  if (scratch_ != last_meta_) {
    last_meta_ = scratch_;
    const bool exists = writer_.read(name_key(collection_.table, last_meta_), scratch_);
    last_series_ = exists ? lock_series(decode_as<SeriesId>(scratch_)) : nullptr;
  }
  return last_series_;
}

// The bucket that the series' cursor is at.
SeriesWriter::Loaded& SeriesWriter::load(Edited& series) {
  const auto [place, is_new] = series.buckets.try_emplace(std::string(series.cursor.key()));
  Loaded& bucket = place->second;
  if (is_new) {
    net::cooperate();
    bucket.key = place->first;
    unpack(definition_, series.cursor.bucket(), series.series.meta, bucket.arena, bucket.rows);
    bytes_ += bucket.arena.used_bytes();
  }
  return bucket;
}

bool SeriesWriter::find_in(Loaded& bucket, std::int64_t time,
                           FunctionRef<bool(DocumentView)> is_it) {
  for (const Measurement& row :
       std::ranges::equal_range(bucket.rows, time, {}, &Measurement::time)) {
    if (row.document.empty() || !is_it(row.document)) continue;
    found_bucket_ = &bucket;
    found_row_ = static_cast<std::size_t>(&row - bucket.rows.data());
    return true;
  }
  return false;
}

bool SeriesWriter::find_at_cursor(Edited& series, std::int64_t time,
                                  FunctionRef<bool(DocumentView)> is_it) {
  const bool was_loaded = series.buckets.contains(series.cursor.key());
  Loaded& bucket = load(series);
  if (find_in(bucket, time, is_it)) {
    series.latest = &bucket;
    bookmark_ = bucket.key;
    return true;
  }
  // Buckets that are only passed over must leave the step room for its work.
  if (!was_loaded && bytes_ > kFullBytes / 2) {
    bytes_ -= bucket.arena.used_bytes();
    series.buckets.erase(series.buckets.find(series.cursor.key()));
  }
  return false;
}

bool SeriesWriter::search(Edited& series, std::int64_t time,
                          FunctionRef<bool(DocumentView)> is_it) {
  if (series.latest != nullptr && find_in(*series.latest, time, is_it)) return true;
  for (const bool is_before : {false, true}) {
    for (series.cursor.open(series.series, {time, time}); series.cursor.next();) {
      if ((series.cursor.key() < bookmark_) != is_before) continue;
      if (find_at_cursor(series, time, is_it)) return true;
    }
  }
  return false;
}

std::optional<DocumentView> SeriesWriter::find(DocumentView seen) {
  Edited* const series = lock_series(definition_.meta_of(seen));
  if (series == nullptr) return std::nullopt;
  const std::int64_t time = measurement_of(definition_, seen).time;
  const auto is_same = [seen](DocumentView row) { return row.bytes() == seen.bytes(); };
  const auto has_id = [seen](DocumentView row) { return row["_id"].identical(seen["_id"]); };
  const bool found = search(*series, time, is_same) || search(*series, time, has_id);
  return found ? std::optional(found_bucket_->rows[found_row_].document) : std::nullopt;
}

void SeriesWriter::erase(Loaded& bucket, std::size_t row) {
  const DocumentView document = std::exchange(bucket.rows[row].document, {});
  ++bucket.erased;
  writer_.count(collection_, -1, -std::ssize(document.bytes()));
  update_rollups(writer_, collection_, {}, document, std::nullopt);
}

void SeriesWriter::erase_found() { erase(*found_bucket_, found_row_); }

// The new form may belong to another series or time, and sealing will put it in its place.
void SeriesWriter::replace_found(DocumentView document) {
  erase_found();
  insert(keep(document));
}

void SeriesWriter::drop(Edited& series, std::string_view key, const Bucket& bucket) {
  writer_.erase(key);
  writer_.count(collection_, -static_cast<std::int64_t>(bucket.rows()), -bucket.document_bytes());
  series.has_changed = true;
  bytes_ += kFullBytes / kMaxBucketRows;
}

bool SeriesWriter::lock_bucket(const SeenBucket& seen) {
  const Edited* const series = lock_series(BucketKey::parse(seen.key)->series);
  if (series == nullptr) return false;
  return series->series.edition == seen.edition ||
         (series->snapshot.get(seen.key, scratch_) && scratch_ == seen.bytes);
}

void SeriesWriter::erase_bucket(const SeenBucket& seen) {
  drop(*lock_series(BucketKey::parse(seen.key)->series), seen.key, Bucket(seen.bytes));
  bytes_ += seen.bytes.size() + seen.meta.bytes().size();  // For its change event.
}

bool SeriesWriter::relabel_bucket(const SeenBucket& seen, Value meta) {
  std::optional<PackedBucket> moved = relabel(Bucket(seen.bytes), seen.meta, meta);
  if (!moved) return false;
  erase_bucket(seen);
  moved->kind = BucketKey::parse(seen.key)->kind;
  // A long series takes several steps, and should not need sealing again. A transaction would
  // only risk a conflict by that.
  const bool may_continue = moved->kind != BucketKey::Kind::kFresh && !writer_.in_transaction();
  Edited* const target = may_continue ? lock_series(meta) : nullptr;
  std::optional<SeriesId> continued;
  if (target != nullptr && !target->cursor.open_sealed_after(target->series, moved->times.first)) {
    target->has_changed = true;
    continued = target->series.id;
  }
  appender_.add(arena_.copy(meta), std::move(*moved), continued);
  return true;
}

std::int64_t SeriesWriter::expire(SeriesId id, std::int64_t cutoff, std::int64_t limit) {
  Edited* const series = lock_series(id);
  if (series == nullptr) return 0;
  std::int64_t count = 0;
  BucketCursor& cursor = series->cursor;
  for (cursor.open(series->series, {.last = cutoff}); !is_full() && cursor.next();) {
    const Bucket& bucket = cursor.bucket();
    const bool is_over = bucket.last_time().millis <= cutoff;
    if (is_over && collection_.rollups.empty()) {
      drop(*series, cursor.key(), bucket);
      count += static_cast<std::int64_t>(bucket.rows());
    } else if (is_over || bucket.first_time().millis < limit) {
      Loaded& loaded = load(*series);
      std::size_t row = 0;
      for (; row < loaded.rows.size() && loaded.rows[row].time <= cutoff; ++row) erase(loaded, row);
      count += static_cast<std::int64_t>(row);
    }
  }
  return count;
}

// With fewer rows it is still one bucket, and still lies within the times in its key.
void SeriesWriter::write_back(const Loaded& bucket) {
  if (bucket.erased == bucket.rows.size()) return writer_.erase(bucket.key);
  Measurements left = bucket.rows;
  std::erase_if(left, [](const Measurement& row) { return row.document.empty(); });
  writer_.put(bucket.key, pack(definition_, left).front().bytes.view());
}

void SeriesWriter::finish(Origin origin) {
  for (const auto& [id, edited] : edited_) {
    if (!edited) continue;
    bool changed = edited->has_changed;
    for (const Loaded& bucket : std::views::values(edited->buckets)) {
      if (bucket.erased == 0) continue;
      net::cooperate();
      write_back(bucket);
      changed = true;
    }
    if (changed) put_head(writer_, collection_, edited->series);
  }
  appender_.finish(origin);
}

void SeriesBatch::run(std::size_t count, FunctionRef<void(SeriesWriter&, std::size_t)> change) {
  // After a failure, steps end before the change that is to blame, until it is alone in one. If
  // the step failed only as a whole, that is found by halving.
  done = 0;
  for (bool is_series = true; is_series && done < count;) {
    const std::size_t limit = done + std::min(step_size, count - done);
    std::size_t next = done;
    bool in_step = false;
    bool finishing = false;
    try {
      writer.run([&] {
        next = done;
        in_step = finishing = false;
        const CatalogEntry& entry = open();
        is_series = entry.collection && entry.collection->series;
        if (!is_series) return;
        in_step = true;
        SeriesWriter series(writer, entry, bookmark);
        for (; next < limit && (next == done || !series.is_full()); ++next) {
          net::cooperate();
          change(series, next);
        }
        bookmark = series.bookmark();
        finishing = true;
        series.finish(origin);
        if (end_step) end_step();
        in_step = false;
      });
    } catch (const Error& error) {
      // The writer weighs a step after it has ended.
      const bool is_undone = in_step || error.code() == ErrorCode::kBSONObjectTooLarge;
      const std::size_t innocent = finishing ? (next - done) / 2 : next - done;
      if (!is_undone || innocent == 0) throw;
      step_size = innocent;
      continue;
    }
    done = next;
    step_size = 2 * std::min(step_size, SIZE_MAX / 2);
  }
}

}  // namespace ostraca::shard
