#include "shard/replication/apply_times.h"

#include <algorithm>
#include <iterator>

namespace ostraca::replication {
namespace {

constexpr std::size_t kMaxMarks = 4096;
// Marks are merged while that adds no more than one part in this many to an entry's age.
constexpr Millis kPrecision = 32;

}  // namespace

Millis ApplyTimes::age(Index index, Millis time) const {
  if (marks_.empty()) return 0;
  const auto above = std::ranges::upper_bound(marks_, index, {}, &Mark::first);
  const Mark& mark = above == marks_.begin() ? marks_.front() : *std::prev(above);
  return std::max<Millis>(time - mark.time, 0);
}

void ApplyTimes::add(Index first, Millis now) {
  // A forced reconfiguration can take applied entries back.
  while (!marks_.empty() && marks_.back().first >= first) marks_.pop_back();
  marks_.push_back({first, now});
  if (marks_.size() < kMaxMarks) return;
  // A mark stands for the entries up to the next, so it is the next one's time that bounds the
  // error of dropping it.
  std::size_t kept = 1;
  for (std::size_t i = 1; i + 1 < marks_.size(); ++i) {
    const Millis next = marks_[i + 1].time;
    if ((next - marks_[kept - 1].time) * kPrecision > now - next) marks_[kept++] = marks_[i];
  }
  marks_[kept++] = marks_.back();
  marks_.resize(kept);
}

}  // namespace ostraca::replication
