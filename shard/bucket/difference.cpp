#include "shard/bucket/difference.h"

#include <algorithm>

#include "server/net/task.h"

namespace ostraca::shard {
namespace {

// A move between buckets that fall into different differences shows as a loss and a gain.
constexpr std::size_t kMaxBytes = std::size_t{32} << 20;

bool comes_before(const Measurement& left, const Measurement& right) {
  return std::pair(left.time, left.document.bytes()) <
         std::pair(right.time, right.document.bytes());
}

void add_surplus(const Measurements& some, const Measurements& others,
                 std::vector<DocumentView>& out) {
  Measurements surplus;
  std::ranges::set_difference(some, others, std::back_inserter(surplus), comes_before);
  std::ranges::transform(surplus, std::back_inserter(out), &Measurement::document);
}

}  // namespace

BucketDifference::BucketDifference(const Collection& collection, const Snapshot& before,
                                   const Snapshot& after, std::deque<RecordId>& changed) {
  const TimeSeries& definition = *collection.series;
  Measurements old_rows;
  Measurements new_rows;
  std::string head;
  std::string bytes;
  std::optional<SeriesId> id;
  for (; !changed.empty() && arena.used_bytes() < kMaxBytes; changed.pop_front()) {
    net::check_interrupt();
    const std::string key = record_key(collection.table, changed.front());
    const std::optional<BucketKey> place = BucketKey::parse(key);
    if (!place) continue;
    if (id.value_or(place->series) != place->series) break;
    id = place->series;
    const auto read = [&](const Snapshot& snapshot, Measurements& rows) {
      if (!snapshot.get(key, bytes)) return;
      const std::optional<Series> series = Series::find(snapshot, definition, *id, head);
      if (series) unpack(definition, Bucket(bytes), series->meta, arena, rows);
    };
    read(before, old_rows);
    read(after, new_rows);
  }
  std::ranges::sort(old_rows, comes_before);
  std::ranges::sort(new_rows, comes_before);
  add_surplus(old_rows, new_rows, lost);
  add_surplus(new_rows, old_rows, gained);
}

}  // namespace ostraca::shard
