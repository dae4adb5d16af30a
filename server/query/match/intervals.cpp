#include "server/query/match/intervals.h"

#include <algorithm>

#include "proto/json.h"

namespace ostraca::query {

Interval::Cut::Cut(Value at, bool is_after, const Collator* collator)
    : key(encode_key(at, collator)), value(at), after(is_after) {
  if (after) key.push_back(kAfterAnyField);
}

// Among descending keys, the gap after a value comes before it.
std::string Interval::Cut::mirrored_key() const {
  std::string mirrored = key;
  if (after) mirrored.pop_back();
  invert_key(mirrored);
  if (!after) mirrored.push_back(kAfterAnyField);
  return mirrored;
}

Interval::Interval(End low, End high, const Collator* collator)
    : low_(low.value, !low.inclusive, collator), high_(high.value, high.inclusive, collator) {}

Interval::KeyRange Interval::keys(Direction direction) const {
  if (direction == Direction::kAscending) return {start(), stop()};
  return {high_.mirrored_key(), low_.mirrored_key()};
}

bool Interval::is_point() const {
  return !low_.after && high_.after && stop().size() == start().size() + 1 &&
         stop().starts_with(start());
}

std::string Interval::to_string(Direction direction) const {
  End first = low();
  End last = high();
  if (direction == Direction::kDescending) std::swap(first, last);
  return (first.inclusive ? "[" : "(") + describe(first.value) + ", " + describe(last.value) +
         (last.inclusive ? "]" : ")");
}

IntervalSet::IntervalSet(std::vector<Interval> intervals) : intervals_(std::move(intervals)) {
  std::erase_if(intervals_, [](const Interval& interval) { return interval.empty(); });
  if (intervals_.size() < 2) return;
  const auto starts_before = [](const Interval& left, const Interval& right) {
    return left.start() < right.start();
  };
  if (!std::is_sorted(intervals_.begin(), intervals_.end(), starts_before)) {
    std::sort(intervals_.begin(), intervals_.end(), starts_before);
  }
  auto last = intervals_.begin();
  for (auto next = last + 1; next != intervals_.end(); ++next) {
    if (next->start() > last->stop()) {
      if (++last != next) *last = std::move(*next);
    } else if (next->stop() > last->stop()) {
      last->high_ = std::move(next->high_);
    }
  }
  intervals_.erase(last + 1, intervals_.end());
}

IntervalSet IntervalSet::all() {
  IntervalSet set;
  set.intervals_.push_back(Interval({Value::min_key()}, {Value::max_key()}));
  return set;
}

bool IntervalSet::is_all() const {
  if (intervals_.size() != 1) return false;
  const Interval::End low = intervals_[0].low();
  const Interval::End high = intervals_[0].high();
  return low.value.type() == Type::kMinKey && low.inclusive && high.value.type() == Type::kMaxKey &&
         high.inclusive;
}

bool IntervalSet::only_points() const {
  return std::all_of(intervals_.begin(), intervals_.end(),
                     [](const Interval& interval) { return interval.is_point(); });
}

bool IntervalSet::contains(std::string_view key) const {
  const auto found =
      std::partition_point(intervals_.begin(), intervals_.end(),
                           [key](const Interval& interval) { return interval.stop() <= key; });
  return found != intervals_.end() && found->start() <= key;
}

IntervalSet IntervalSet::united(const IntervalSet& other) const {
  std::vector<Interval> both = intervals_;
  both.insert(both.end(), other.intervals_.begin(), other.intervals_.end());
  return IntervalSet(std::move(both));
}

IntervalSet IntervalSet::intersected(const IntervalSet& other) const {
  IntervalSet common;
  auto left = intervals_.begin();
  auto right = other.intervals_.begin();
  while (left != intervals_.end() && right != other.intervals_.end()) {
    const Interval::Cut& low = (left->start() < right->start() ? right : left)->low_;
    auto& ends_first = left->stop() < right->stop() ? left : right;
    if (low.key < ends_first->stop()) common.intervals_.push_back(Interval(low, ends_first->high_));
    ++ends_first;
  }
  return common;
}

IntervalSet IntervalSet::complement() const {
  std::vector<Interval> gaps;
  Interval::Cut low(Value::min_key(), false, nullptr);
  for (const Interval& interval : intervals_) {
    gaps.push_back(Interval(std::move(low), interval.low_));
    low = interval.high_;
  }
  gaps.push_back(Interval(std::move(low), Interval::Cut(Value::max_key(), true, nullptr)));
  return IntervalSet(std::move(gaps));
}

}  // namespace ostraca::query
