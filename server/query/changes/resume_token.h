#pragma once

#include <array>
#include <string_view>

#include "proto/document.h"

namespace ostraca::query {

// A place in the one order of all a cluster's events: by time, then shard, then position in that
// shard's log. Its bytes sort in that order, and are the sort key of an event's row.
class ResumeToken {
 public:
  ResumeToken() = default;
  // `shard` is any number that tells the shards apart, `logged_at` the time of the write set that
  // committed the event, and `ordinal` its position among the events committed there.
  ResumeToken(ClusterTime time, std::uint64_t shard, ClusterTime logged_at, std::uint32_t ordinal);
  // Below, and above, every event of that time.
  static ResumeToken before(ClusterTime time);
  static ResumeToken after(ClusterTime time);

  ClusterTime time() const;

  // The invalidation that follows this event.
  ResumeToken invalidation() const;
  bool is_invalidation() const;
  // A piece of this event but the last, counted from 1. The last has the event's own token, so a
  // stream that resumes after any other piece comes to the event again.
  ResumeToken fragment(std::size_t number) const;
  bool is_fragment_of(const ResumeToken& event) const;

  std::string_view bytes() const { return {reinterpret_cast<const char*>(bytes_.data()), kSize}; }
  static ResumeToken from_bytes(std::string_view bytes);  // Throws Error.

  // {_data: hex}. It starts as MongoDB's does, since some tools read the time out of it.
  Document encode() const;
  static ResumeToken decode(DocumentView token);  // Throws Error.

  auto operator<=>(const ResumeToken&) const = default;

 private:
  static constexpr std::size_t kSize = 30;

  std::array<std::uint8_t, kSize> bytes_{};
};

}  // namespace ostraca::query
