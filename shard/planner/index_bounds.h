#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/query/match/intervals.h"
#include "shard/catalog/collection.h"

namespace ostraca::shard {

// The keys of an index whose fields each lie in a set of intervals. The combinations are never
// listed: a scan asks about the key it is at, and is told where to go from there.
class IndexBounds {
 public:
  enum class Verdict : std::uint8_t { kInside, kSeek, kPastEnd };

  // `fields` bounds the index's leading fields, a hashed one by its hashes. None is empty.
  IndexBounds(const Index& index, std::span<const query::IntervalSet> fields);
  // One range of whole keys.
  IndexBounds(std::string lower, std::string upper)
      : lower_(std::move(lower)), upper_(std::move(upper)) {}

  // All of the keys are in [lower(), upper()).
  const std::string& lower() const { return lower_; }
  const std::string& upper() const { return upper_; }
  // Whether the gaps may be so many and so short that stepping over one beats seeking.
  bool has_short_gaps() const { return has_short_gaps_; }

  // For a key in that range. With kSeek, `target` is what to give Cursor::seek().
  Verdict check(std::string_view key, Direction direction, std::string& target) const;

 private:
  struct Range {
    std::string start;
    std::string stop;
    bool is_point = false;  // Then `start` is the whole field, and another may follow it.
  };
  struct Field {
    std::vector<Range> ranges;  // In the order of the stored bytes.
    Direction direction = Direction::kAscending;
  };

  void append_start(std::string& key, std::size_t field, const Range& range) const;
  void append_stop(std::string& key, std::size_t field, const Range& range) const;

  std::vector<Field> fields_;  // Empty if there are no gaps.
  std::string lower_;
  std::string upper_;
  bool has_short_gaps_ = false;
};

}  // namespace ostraca::shard
