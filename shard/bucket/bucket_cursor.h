#pragma once

#include <memory>
#include <optional>
#include <string>

#include "shard/bucket/series.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// Walks the buckets of one series after another: the sealed ones in time order, then the fresh.
// Series that are opened in the order of their ids cost the fewest seeks.
class BucketCursor {
 public:
  // The snapshot must outlive it. With `only`, no other series may be opened, and no prepared
  // transaction that writes another is waited for.
  BucketCursor(const Snapshot& snapshot, TableId table, std::optional<SeriesId> only = {});

  // It leaves out the buckets that do not meet the range.
  void open(const Series& series, TimeRange range = {}, Direction order = Direction::kAscending);
  void skip_sealed() { state_ = std::max(state_, State::kBeforeFresh); }
  void skip_fresh() { wants_fresh_ = false; }
  bool next();  // False at the series' end.
  // Goes to the sealed bucket that a measurement of this time would join: the first whose key says
  // that it may end later, or the tail. False if there is neither.
  bool open_sealed_after(const Series& series, std::int64_t time);

  // These last until the cursor moves.
  std::string_view key() const { return current().key(); }
  std::string_view bytes() const { return current().value(); }
  const Bucket& bucket() const { return *bucket_; }
  const BucketKey& place() const { return place_; }
  bool is_fresh() const { return place_.kind == BucketKey::Kind::kFresh; }

  bool missed_cache() const;

 private:
  enum class State : std::uint8_t { kBeforeSealed, kSealed, kBeforeFresh, kFresh, kEnd };

  const Cursor& current() const { return is_reversed() ? *backward_ : *forward_; }
  bool is_reversed() const { return state_ == State::kSealed && order_ == Direction::kDescending; }
  void move();
  void enter_sealed();
  void go_to(std::string key);
  void step();
  bool take_current();

  const Snapshot& snapshot_;
  TableId table_;
  std::optional<SeriesId> only_;
  std::string lower_;  // Of `forward_`.
  std::unique_ptr<Cursor> forward_;
  std::unique_ptr<Cursor> backward_;
  std::string frontier_;  // `forward_` is at the first key at or above it.

  SeriesId series_{};
  std::uint64_t floor_ = 0;
  TimeRange range_;
  Direction order_ = Direction::kAscending;
  bool wants_fresh_ = true;
  State state_ = State::kEnd;
  BucketKey place_;
  std::optional<Bucket> bucket_;
};

}  // namespace ostraca::shard
