#include "shard/bucket/series_expiry.h"

#include <algorithm>
#include <optional>

#include "server/net/task.h"
#include "server/query/match/filter.h"
#include "shard/bucket/series_writer.h"

namespace ostraca::shard {
namespace {

constexpr std::int64_t kMillisPerSecond = 1000;
constexpr std::int64_t kRetryMillis = 1000;
constexpr std::size_t kSeriesPerStep = 256;

std::int64_t clamped(__int128 millis) {
  return static_cast<std::int64_t>(std::clamp<__int128>(millis, INT64_MIN, INT64_MAX));
}

bool is_ttl(const Index& index) { return index.ready && index.expire_after_seconds; }

bool expire_alike(const Collection& left, const Collection& right) {
  return left.options.bytes() == right.options.bytes() &&
         std::ranges::equal(left.indexes, right.indexes, {}, &Index::table, &Index::table);
}

// The shortest that applies, in milliseconds.
std::optional<__int128> lifetime_of(const Collection& collection, const Series& series) {
  std::optional<std::int64_t> seconds = collection.series->expire_after_seconds;
  for (const Index& index : collection.indexes) {
    if (!is_ttl(index) || !index.partial_filter->matches(series.head(*collection.series))) continue;
    seconds = std::min(*index.expire_after_seconds, seconds.value_or(INT64_MAX));
  }
  if (!seconds) return std::nullopt;
  return __int128{*seconds} * kMillisPerSecond;
}

class Pass {
 public:
  Pass(Engine& engine, const ReadView& view, Date now)
      : engine_(engine),
        view_(view),
        collection_(*view.entry.collection),
        span_(__int128{collection_.series->span_seconds} * kMillisPerSecond),
        now_(now.millis),
        writer_(engine, last_write_) {}

  SeriesExpiry run() {
    BucketCursor cursor(view_.snapshot, collection_.table);
    for_each_series(view_.snapshot, *collection_.series, [&](const Series& series) {
      const auto lifetime = lifetime_of(collection_, series);
      if (lifetime && has_due_bucket(cursor, series, *lifetime))
        due_.push_back({series.id, *lifetime});
      if (due_.size() == kSeriesPerStep) expire_due();
    });
    expire_due();
    return result_;
  }

 private:
  struct Due {
    SeriesId id;
    __int128 lifetime;
  };

  // No sealed bucket is due before an earlier one is.
  bool has_due_bucket(BucketCursor& cursor, const Series& series, __int128 lifetime) {
    for (cursor.open(series); cursor.next(); cursor.skip_sealed()) {
      const Bucket& bucket = cursor.bucket();
      const std::int64_t due = clamped(
          std::min<__int128>(bucket.last_time().millis, bucket.first_time().millis + span_ + 1) +
          lifetime);
      if (due <= now_) return true;
      result_.next_due = std::min(result_.next_due, due);
    }
    return false;
  }

  // What is deleted here, or cannot be yet, brings another pass, which learns what is due next.
  void expire_due() {
    if (due_.empty()) return;
    result_.next_due = std::min(result_.next_due, now_ + kRetryMillis);
    for (std::size_t done = 0; done < due_.size();) {
      std::size_t next = done;
      std::int64_t deleted = 0;
      writer_.run([&] { deleted = expire_from(next = done); });
      engine_.wait(last_write_);
      result_.deleted += deleted;
      done = next;
    }
    due_.clear();
  }

  // One step. It moves `next` past the series that it has finished with.
  std::int64_t expire_from(std::size_t& next) {
    const CatalogEntry& entry = writer_.open(collection_.name);
    if (!entry.collection || entry.collection->table != collection_.table || entry.frozen() ||
        !expire_alike(*entry.collection, collection_)) {
      next = due_.size();
      return 0;
    }
    SeriesWriter series(writer_, entry);
    std::int64_t deleted = 0;
    for (; next < due_.size(); ++next) {
      const auto [id, lifetime] = due_[next];
      // A series that a transaction holds must not keep the others waiting.
      if (!writer_.try_lock(head_key(*collection_.series, id))) continue;
      deleted += series.expire(id, clamped(now_ - lifetime), clamped(now_ - lifetime - span_));
      if (series.is_full()) break;
    }
    series.finish();
    return deleted;
  }

  Engine& engine_;
  const ReadView& view_;
  const Collection& collection_;
  __int128 span_;
  std::int64_t now_;
  Stamp last_write_;
  Writer writer_;
  std::vector<Due> due_;
  SeriesExpiry result_;
};

}  // namespace

bool has_expiring_series(const Collection& collection) {
  return collection.series && (collection.series->expire_after_seconds ||
                               std::ranges::any_of(collection.indexes, is_ttl));
}

SeriesExpiry expire_series(Engine& engine, const ReadView& view, Date now) {
  return Pass(engine, view, now).run();
}

}  // namespace ostraca::shard
