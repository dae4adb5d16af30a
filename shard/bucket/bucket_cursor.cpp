#include "shard/bucket/bucket_cursor.h"

namespace ostraca::shard {

BucketCursor::BucketCursor(const Snapshot& snapshot, TableId table, std::optional<SeriesId> only)
    : snapshot_(snapshot), table_(table), only_(only) {}

void BucketCursor::open(const Series& series, TimeRange range, Direction order) {
  series_ = series.id;
  floor_ = series.floor;
  range_ = range;
  order_ = order;
  wants_fresh_ = true;
  state_ = State::kBeforeSealed;
}

bool BucketCursor::next() {
  while (state_ != State::kEnd) {
    move();
    if (state_ == State::kEnd) break;
    if (!take_current()) {
      state_ = state_ == State::kSealed ? State::kBeforeFresh : State::kEnd;
    } else if (range_.meets(*bucket_)) {
      return true;
    } else if (state_ == State::kSealed) {
      const bool is_later = bucket_->first_time().millis > range_.last;
      if (is_later != is_reversed()) state_ = State::kBeforeFresh;
    }
  }
  return false;
}

bool BucketCursor::open_sealed_after(const Series& series, std::int64_t time) {
  open(series);
  state_ = State::kSealed;
  go_to(time == INT64_MAX ? tail_key(table_, series_) : sealed_bound(table_, series_, time + 1));
  return take_current();
}

bool BucketCursor::missed_cache() const {
  return (forward_ && forward_->missed_cache()) || (backward_ && backward_->missed_cache());
}

void BucketCursor::move() {
  if (state_ == State::kBeforeSealed) return enter_sealed();
  if (is_reversed()) return backward_->next();
  // What has been sealed lies erased between the tail and the floor.
  const bool leaps =
      state_ == State::kSealed && place_.kind == BucketKey::Kind::kTail && floor_ > 0;
  if (state_ != State::kBeforeFresh && !leaps) return step();
  state_ = wants_fresh_ ? State::kFresh : State::kEnd;
  if (wants_fresh_) go_to(fresh_key(table_, series_, floor_));
}

void BucketCursor::enter_sealed() {
  state_ = State::kSealed;
  if (!is_reversed()) return go_to(sealed_bound(table_, series_, range_.first));
  std::string above = fresh_key(table_, series_, 0);
  if (range_.last != INT64_MAX) {
    // The first bucket that ends after the range may yet begin inside it.
    go_to(sealed_bound(table_, series_, range_.last + 1));
    if (forward_->valid() && forward_->key() < above) above = std::string(forward_->key()) + '\0';
  }
  backward_ = snapshot_.scan(sealed_bound(table_, series_, range_.first), above, order_);
}

void BucketCursor::go_to(std::string key) {
  if (!forward_ || key < lower_) {
    // The first seek comes with the opening.
    lower_ = forward_ ? sealed_bound(table_, only_.value_or(SeriesId{}), INT64_MIN) : key;
    forward_ = snapshot_.scan(lower_, only_ ? series_end(table_, *only_) : buckets_end(table_));
    if (lower_ != key) forward_->seek(key);
  } else if (key < frontier_ || (forward_->valid() && forward_->key() < key)) {
    forward_->seek(key);
  } else {
    return;
  }
  frontier_ = std::move(key);
}

void BucketCursor::step() {
  frontier_.assign(forward_->key()).push_back('\0');
  forward_->next();
}

// False unless the cursor is at a bucket of the series, in the part that is being walked.
bool BucketCursor::take_current() {
  if (!current().valid()) return false;
  const std::optional<BucketKey> place = BucketKey::parse(current().key());
  if (!place || place->series != series_) return false;
  place_ = *place;
  if (is_fresh() != (state_ == State::kFresh)) return false;
  bucket_.emplace(current().value());
  return true;
}

}  // namespace ostraca::shard
