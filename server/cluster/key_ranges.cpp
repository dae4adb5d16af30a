#include "server/cluster/key_ranges.h"

#include <algorithm>

#include "proto/bytes.h"
#include "proto/error.h"

namespace ostraca::cluster {

KeyRanges KeyRanges::all() { return KeyRanges({std::string(kLeastKey), std::string(kKeyLimit)}); }

bool KeyRanges::is_all() const {
  return ranges_.size() == 1 && ranges_[0].min == kLeastKey && ranges_[0].max == kKeyLimit;
}

bool KeyRanges::contains(std::string_view key) const {
  const auto found = std::partition_point(
      ranges_.begin(), ranges_.end(), [key](const KeyRange& range) { return range.max <= key; });
  return found != ranges_.end() && found->min <= key;
}

void KeyRanges::add(KeyRange range) {
  if (range.empty()) return;
  const auto first = std::partition_point(
      ranges_.begin(), ranges_.end(), [&](const KeyRange& held) { return held.max < range.min; });
  const auto last = std::partition_point(
      first, ranges_.end(), [&](const KeyRange& held) { return held.min <= range.max; });
  if (first != last) {
    if (first->min < range.min) range.min = std::move(first->min);
    if ((last - 1)->max > range.max) range.max = std::move((last - 1)->max);
  }
  ranges_.insert(ranges_.erase(first, last), std::move(range));
}

void KeyRanges::add(const KeyRanges& other) {
  std::vector<KeyRange> both;
  std::merge(ranges_.begin(), ranges_.end(), other.ranges_.begin(), other.ranges_.end(),
             std::back_inserter(both),
             [](const KeyRange& left, const KeyRange& right) { return left.min < right.min; });
  ranges_.clear();
  for (KeyRange& range : both) add(std::move(range));
}

void KeyRanges::subtract(const KeyRanges& other) { intersect(other.complement()); }

void KeyRanges::intersect(const KeyRanges& other) {
  std::vector<KeyRange> common;
  auto left = ranges_.cbegin();
  auto right = other.ranges_.cbegin();
  while (left != ranges_.cend() && right != other.ranges_.cend()) {
    const std::string& min = std::max(left->min, right->min);
    const std::string& max = std::min(left->max, right->max);
    if (min < max) common.push_back({min, max});
    ++(left->max < right->max ? left : right);
  }
  ranges_ = std::move(common);
}

KeyRanges KeyRanges::complement() const {
  KeyRanges gaps;
  std::string_view from = kLeastKey;
  for (const KeyRange& range : ranges_) {
    gaps.add(KeyRange{std::string(from), range.min});
    from = range.max;
  }
  gaps.add(KeyRange{std::string(from), std::string(kKeyLimit)});
  return gaps;
}

std::string KeyRanges::encode() const {
  Buffer out;
  for (const KeyRange& range : ranges_) {
    out.put_sized(range.min);
    out.put_sized(range.max);
  }
  return std::string(out.view());
}

KeyRanges KeyRanges::decode(std::string_view encoded) {
  KeyRanges decoded;
  for (ByteReader reader(encoded); !reader.done();) {
    KeyRange range{std::string(reader.get_sized()), std::string(reader.get_sized())};
    const bool in_order = decoded.empty() || decoded.ranges_.back().max < range.min;
    if (range.empty() || range.max > kKeyLimit || !in_order) {
      fail(ErrorCode::kProtocolError, "Encoded key ranges are out of order");
    }
    decoded.ranges_.push_back(std::move(range));
  }
  return decoded;
}

}  // namespace ostraca::cluster
