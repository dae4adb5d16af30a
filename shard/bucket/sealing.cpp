#include "shard/bucket/sealing.h"

#include <algorithm>
#include <chrono>

#include "server/net/task.h"
#include "shard/bucket/appender.h"
#include "shard/bucket/bucket_cursor.h"
#include "shard/index/series_entries.h"
#include "shard/transaction/multi_write_gate.h"
#include "shard/transaction/prepared_wait.h"

namespace ostraca::shard {
namespace {

// For one series at a time, as BSON: its fresh measurements, and those with the sealed ones that
// they join.
constexpr std::size_t kMaxFreshBytes = std::size_t{4} << 20;
constexpr std::size_t kMaxMergedBytes = std::size_t{12} << 20;
constexpr std::size_t kMaxFreshBuckets = 16'384;
constexpr std::size_t kBytesPerWrite = std::size_t{256} << 10;
constexpr std::size_t kSeriesPerWrite = 256;
// A series that a transaction holds must not keep the others waiting.
constexpr std::chrono::milliseconds kLockPatience{100};

// The new buckets of one series. They are made from a snapshot with no lock held, and written only
// if the head is still the same. Fresh buckets that have come since do not matter.
class Merger {
 public:
  Merger(const Collection& collection, BucketCursor& cursor, const Series& series)
      : collection_(collection),
        definition_(*collection.series),
        meta_(series.meta),
        series_(series) {
    series_.meta = meta_;
    Arena arena;
    const Measurements fresh = take_fresh(cursor, arena);
    std::span<const Measurement> rest = fresh;
    while (!rest.empty()) {
      rest = rest.subspan(merge_earliest(cursor, rest, arena));
      if (arena.used_bytes() >= kMaxMergedBytes) break;  // One measurement may be that large.
    }
    add(rest, BucketKey::Kind::kFresh);
    is_complete_ = is_complete_ && rest.empty();
  }

  SeriesId id() const { return series_.id; }
  bool has_work() const { return !erased_.empty(); }
  bool is_complete() const { return is_complete_; }
  std::size_t bytes() const { return bytes_; }

  // In a step. False if the series has changed, or another writer has it.
  bool write(Writer& writer) const {
    const std::string key = head_key(definition_, series_.id);
    std::string head;
    if (!writer.try_lock(key) || !writer.read(key, head) ||
        Series::of_record(definition_, series_.id, head).edition != series_.edition) {
      return false;
    }
    for (const std::string& erased : erased_) writer.erase(erased);
    for (const PackedBucket& bucket : added_) {
      const std::uint64_t number = writer.new_record_number(collection_);
      writer.put(bucket.key(collection_.table, series_.id, number, kUnorderedNumber),
                 bucket.bytes.view());
    }
    put_head(writer, collection_, series_);
    return true;
  }

 private:
  Measurements take_fresh(BucketCursor& cursor, Arena& arena) {
    Measurements rows;
    cursor.open(series_);
    for (cursor.skip_sealed(); cursor.next();) {
      is_complete_ = arena.used_bytes() < kMaxFreshBytes && erased_.size() < kMaxFreshBuckets;
      if (!is_complete_) break;
      unpack(definition_, cursor.bucket(), series_.meta, arena, rows);
      erased_.emplace_back(cursor.key());
      if (cursor.place().number < kUnorderedNumber) series_.floor = cursor.place().number + 1;
    }
    sort_by_time(rows);
    return rows;
  }

  // Merges the first rows with the first sealed bucket that ends after them, which keeps buckets
  // from overlapping. Returns how many it took.
  std::size_t merge_earliest(BucketCursor& cursor, std::span<const Measurement> rows,
                             Arena& arena) {
    Measurements sealed;
    bool is_tail = true;
    if (cursor.open_sealed_after(series_, rows.front().time)) {
      is_tail = cursor.place().kind == BucketKey::Kind::kTail;
      unpack(definition_, cursor.bucket(), series_.meta, arena, sealed);
      if (!is_tail) erased_.emplace_back(cursor.key());
    }
    if (!is_tail) {
      const auto end =
          std::ranges::lower_bound(rows, cursor.place().last_time, {}, &Measurement::time);
      rows = {rows.begin(), end};
    }
    Measurements merged(sealed.size() + rows.size());
    std::ranges::merge(sealed, rows, merged.begin(), {}, &Measurement::time, &Measurement::time);
    add(merged, is_tail ? BucketKey::Kind::kTail : BucketKey::Kind::kSealed);
    return rows.size();
  }

  void add(std::span<const Measurement> rows, BucketKey::Kind kind) {
    using Kind = BucketKey::Kind;
    net::check_interrupt();
    for (PackedBucket& bucket :
         pack(definition_, rows, kind == Kind::kSealed ? Cut::kEven : Cut::kFull)) {
      bytes_ += bucket.bytes.size();
      if (kind == Kind::kFresh) bucket.kind = kind;
      added_.push_back(std::move(bucket));
    }
    if (kind == Kind::kTail) added_.back().kind = kind;
  }

  const Collection& collection_;
  const TimeSeries& definition_;
  OwnedValue meta_;
  Series series_;
  std::vector<std::string> erased_;
  std::vector<PackedBucket> added_;
  std::size_t bytes_ = 0;
  bool is_complete_ = true;
};

// One visit to some series of a collection.
class Sealing {
 public:
  Sealing(Engine& engine, const ReadView& view)
      : engine_(engine),
        collection_(*view.entry.collection),
        cursor_(view.snapshot, collection_.table),
        writer_(engine, last_write_) {}

  void visit(const Series& series) {
    net::check_interrupt();
    Merger merger(collection_, cursor_, series);
    if (merger.has_work()) {
      bytes_ += merger.bytes();
      mergers_.push_back(std::move(merger));
    } else if (cursor_.open(series); !cursor_.next()) {
      empty_.push_back(series.id);
    }
    if (bytes_ >= kBytesPerWrite || mergers_.size() >= kSeriesPerWrite) write_mergers();
    if (empty_.size() >= kSeriesPerWrite) remove_empty();
  }

  std::vector<SeriesId> finish() {
    write_mergers();
    remove_empty();
    engine_.wait(last_write_);
    return std::move(unfinished_);
  }

 private:
  // In a step. Null if it has been dropped or renamed.
  const Collection* open() {
    const Collection* now = writer_.open(collection_.name).collection.get();
    return now != nullptr && now->table == collection_.table ? now : nullptr;
  }

  void write_mergers() {
    std::vector<bool> written(mergers_.size());
    writer_.run(mergers_.size(), [&](std::size_t at) {
      written[at] = open() != nullptr && mergers_[at].write(writer_);
    });
    for (std::size_t at = 0; at < mergers_.size(); ++at) {
      const Merger& merger = mergers_[at];
      const bool is_done = written[at] ? merger.is_complete() : seal_contested(merger.id());
      if (!is_done) unfinished_.push_back(merger.id());
    }
    mergers_.clear();
    bytes_ = 0;
  }

  // Edits that keep coming would win every race, and each leaves a fresh bucket that slows the
  // next. So the second try holds them back.
  bool seal_contested(SeriesId id) {
    bool is_done = false;
    try {
      if (is_patient_) writer_.run([&] { is_done = open() != nullptr && seal_under_lock(id); });
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kLockTimeout) throw;
      is_patient_ = false;
    }
    return is_done;
  }

  bool seal_under_lock(SeriesId id) {
    {
      const net::TimeLimit limit(net::Clock::now() + kLockPatience, ErrorCode::kLockTimeout);
      writer_.lock(head_key(*collection_.series, id));
    }
    const Snapshot newest = writer_.snapshot();
    outwait_prepared(newest, collection_.table);
    std::string head;
    const std::optional<Series> series = Series::find(newest, *collection_.series, id, head);
    if (!series) return true;
    BucketCursor cursor(newest, collection_.table, id);
    const Merger merger(collection_, cursor, *series);
    return merger.has_work() && merger.write(writer_) && merger.is_complete();
  }

  // A transaction adds to a series without its lock, so none may be writing the collection.
  void remove_empty() {
    if (empty_.empty()) return;
    std::vector<bool> settled(empty_.size());
    MultiWriteGate::Closure closure(engine_.transaction_gate(), collection_.name, std::defer_lock);
    if (closure.wait(net::Clock::now())) {
      writer_.run(empty_.size(), [&](std::size_t at) { settled[at] = remove(empty_[at]); });
      engine_.wait(last_write_);
    }
    for (std::size_t at = 0; at < empty_.size(); ++at) {
      if (!settled[at]) unfinished_.push_back(empty_[at]);
    }
    empty_.clear();
  }

  bool remove(SeriesId id) {
    const Collection* collection = open();
    if (collection == nullptr) return false;
    const TimeSeries& definition = *collection->series;
    const std::string key = head_key(definition, id);
    std::string head;
    writer_.lock(key);
    if (!writer_.read(key, head)) return true;
    const Series series = Series::of_record(definition, id, head);
    std::string meta;
    identify_meta(series.meta, meta);
    const std::string name = name_key(collection->table, meta);
    writer_.lock(name);
    const Snapshot newest = writer_.snapshot();
    BucketCursor buckets(newest, collection->table, id);
    if (buckets.open(series); buckets.next()) return true;
    writer_.erase(key);
    writer_.erase(name);
    erase_series_entries(writer_, *collection, series.record(), series.head(definition));
    return true;
  }

  Engine& engine_;
  const Collection& collection_;
  BucketCursor cursor_;
  Stamp last_write_;
  Writer writer_;
  std::vector<Merger> mergers_;
  std::size_t bytes_ = 0;
  std::vector<SeriesId> empty_;
  std::vector<SeriesId> unfinished_;
  bool is_patient_ = true;  // Until it has waited for a lock in vain.
};

}  // namespace

std::vector<SeriesId> seal_series(Engine& engine, const ReadView& view,
                                  std::span<const SeriesId> ids) {
  Sealing sealing(engine, view);
  std::string head;
  for (const SeriesId id : ids) {
    const auto series = Series::find(view.snapshot, *view.entry.collection->series, id, head);
    if (series) sealing.visit(*series);
  }
  return sealing.finish();
}

std::vector<SeriesId> seal_collection(Engine& engine, const ReadView& view) {
  if (!view.entry.collection || !view.entry.collection->series) return {};
  Sealing sealing(engine, view);
  for_each_series(view.snapshot, *view.entry.collection->series,
                  [&sealing](const Series& series) { sealing.visit(series); });
  return sealing.finish();
}

}  // namespace ostraca::shard
