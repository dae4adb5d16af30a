#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/key.h"

namespace ostraca::query {

// The values between two others, and the same as the half-open range [start, stop) of ascending
// proto/key.h bytes. That range also holds every compound key whose first field is in the interval.
class Interval {
 public:
  struct End {
    Value value;
    bool inclusive = true;
  };
  struct KeyRange {
    std::string start;
    std::string stop;
  };

  // Copies the values.
  Interval(End low, End high, const Collator* collator = nullptr);
  static Interval point(Value value, const Collator* collator = nullptr) {
    return {{value}, {value}, collator};
  }

  const std::string& start() const { return low_.key; }
  const std::string& stop() const { return high_.key; }
  // The range of keys for a field that is stored in that direction.
  KeyRange keys(Direction direction) const;

  End low() const { return {low_.value, !low_.after}; }
  End high() const { return {high_.value, high_.after}; }
  bool empty() const { return start() >= stop(); }
  // Then start() is the key of the one value, low().value.
  bool is_point() const;

  // As explain shows it: "[1, 5)", or descending, "(5, 1]".
  std::string to_string(Direction direction = Direction::kAscending) const;

 private:
  friend class IntervalSet;

  // The gap just before or just after a value.
  struct Cut {
    Cut(Value at, bool is_after, const Collator* collator);
    std::string mirrored_key() const;

    std::string key;
    OwnedValue value;
    bool after;
  };

  Interval(Cut low, Cut high) : low_(std::move(low)), high_(std::move(high)) {}

  Cut low_;
  Cut high_;
};

// Intervals in ascending order, none empty and no two touching.
class IntervalSet {
 public:
  IntervalSet() = default;                                // Holds nothing.
  explicit IntervalSet(std::vector<Interval> intervals);  // In any order; they may overlap.
  static IntervalSet all();

  std::span<const Interval> intervals() const { return intervals_; }
  bool empty() const { return intervals_.empty(); }
  bool is_all() const;
  bool is_point() const { return intervals_.size() == 1 && intervals_[0].is_point(); }
  bool only_points() const;
  // `key` is ascending, and may go on to further fields.
  bool contains(std::string_view key) const;

  IntervalSet united(const IntervalSet& other) const;
  IntervalSet intersected(const IntervalSet& other) const;
  IntervalSet complement() const;

 private:
  std::vector<Interval> intervals_;
};

}  // namespace ostraca::query
