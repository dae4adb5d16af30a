#pragma once

#include <vector>

#include "shard/replication/entry.h"

namespace ostraca::replication {

// When this member applied each part of the log, in bounded memory: finely for the newest entries
// and ever more coarsely for the older ones. No I/O.
//
// Lag is measured by it, and not by the difference of two members' newest writes. That difference
// jumps to the length of any pause whenever one write follows it.
class ApplyTimes {
 public:
  // The entries from `first` on have just been applied.
  void note(Index first, Millis now) {
    if (marks_.empty() || now - marks_.back().time >= kResolution) add(first, now);
  }

  // For how long, at `time`, the entry had been applied here; 0 if it had not been. For one that
  // was applied before this process began, the age of the first that it applied.
  Millis age(Index index, Millis time) const;

 private:
  static constexpr Millis kResolution = 5;

  struct Mark {
    Index first;
    Millis time;
  };

  void add(Index first, Millis now);

  std::vector<Mark> marks_;
};

}  // namespace ostraca::replication
