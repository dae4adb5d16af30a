#include "shard/migration/range_search.h"

#include <algorithm>
#include <map>

#include "server/net/task.h"
#include "shard/bucket/bucket_cursor.h"
#include "shard/index/entries.h"
#include "shard/index/stored_record.h"
#include "shard/migration/placements.h"
#include "shard/planner/key_ranges.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kSamplesPerBucket = 8;

// No index has the shard keys of measurements, so these come from the heads and the buckets.
class SeriesWeights {
 public:
  struct Weight {
    Document sample;
    std::int64_t bytes = 0;
  };

  SeriesWeights(const ReadView& view, const cluster::KeyRanges& ranges)
      : definition_(*view.entry.collection->series),
        key_(*view.entry.placement->key),
        ranges_(ranges),
        time_(definition_.time_field),
        has_time_(std::ranges::count(key_.paths(), time_) != 0) {
    BucketCursor cursor(view.snapshot, view.entry.collection->table);
    for_each_series(view.snapshot, definition_, [&](const Series& series) {
      if (!has_time_ && !ranges_.contains(key_.key_of(sample_of(series, 0)))) return;
      for (cursor.open(series); cursor.next();) add(series, cursor.bucket());
    });
  }

  const std::map<std::string, Weight>& by_key() const { return weights_; }

 private:
  Document sample_of(const Series& series, std::int64_t time) const {
    return {{definition_.meta_field, series.meta}, {definition_.time_field, Date{time}}};
  }

  void add(const Series& series, const Bucket& bucket) {
    net::check_interrupt();
    if (!has_time_) return add(sample_of(series, 0), bucket.document_bytes());
    bucket.decode(bucket.find(time_).column, times_);
    const std::size_t count = std::min(kSamplesPerBucket, bucket.rows());
    for (std::size_t at = 0; at < count; ++at) {
      add(sample_of(series, times_.integers[at * bucket.rows() / count]),
          bucket.document_bytes() / static_cast<std::int64_t>(count));
    }
  }

  void add(Document sample, std::int64_t bytes) {
    std::string key = key_.key_of(sample);
    if (!ranges_.contains(key)) return;
    weights_.try_emplace(std::move(key), Weight{std::move(sample)}).first->second.bytes += bytes;
  }

  const TimeSeries& definition_;
  const cluster::ShardKey& key_;
  const cluster::KeyRanges& ranges_;
  query::FieldPath time_;
  bool has_time_;
  Column times_;
  std::map<std::string, Weight> weights_;
};

}  // namespace

void search_ranges(const ReadView& view, const Namespace& name, const cluster::KeyRanges& ranges,
                   FunctionRef<void(RecordStream)> visit) {
  search_key_ranges(view, require_shard_key_index(view.entry, name), ranges, visit);
}

void weigh_ranges(const ReadView& view, const Namespace& name, const cluster::KeyRanges& ranges,
                  Direction direction, FunctionRef<bool(DocumentView, std::int64_t)> visit) {
  const Index& index = require_shard_key_index(view.entry, name);
  if (view.entry.collection->series) {
    const SeriesWeights weights(view, ranges);
    const auto stops = [visit](const auto& entry) {
      return !visit(entry.second.sample, entry.second.bytes);
    };
    if (direction == Direction::kAscending) {
      std::ranges::find_if(weights.by_key(), stops);
    } else {
      std::ranges::find_if(weights.by_key().rbegin(), weights.by_key().rend(), stops);
    }
    return;
  }
  const std::string prefix = table_prefix(index.table);
  RecordReader reader(view.snapshot, *view.entry.collection);
  for (const cluster::KeyRange& range : ranges.ranges()) {
    for (const auto entry = view.snapshot.scan(prefix + range.min, prefix + range.max, direction);
         entry->valid(); entry->next()) {
      net::check_interrupt();
      if (!reader.find(entry_record_id(index, entry->key(), entry->value()))) {
        fail(ErrorCode::kQueryPlanKilled, "{} was dropped", name.full());
      }
      const DocumentView document = reader.whole();
      if (!visit(document, std::ssize(document.bytes()))) return;
    }
  }
}

}  // namespace ostraca::shard
