#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "shard/replication/segment.h"

namespace ostraca::replication {

// How much of the log's start may go.
struct Retention {
  Index durable = 0;  // Nothing above this goes, whatever the rest says.
  Index held_by_responsive = 0;
  std::uint64_t bytes = 0;      // Always kept, for change streams and absent members.
  std::uint64_t max_bytes = 0;  // Kept for those that are catching up.
};

// The entries on disk, as a folder of segments. A suffix is replaced by starting a new segment
// after the last entry to keep, so nothing that may be needed is ever overwritten.
// Disk failures and damage throw Error.
// Threading: append(), reset() and seal() must not overlap, nor may cut() and the care of
// spares.
// All else is thread-safe.
class Log {
 public:
  static constexpr std::uint64_t kMinSegmentBytes = std::uint64_t{256} << 10U;
  static constexpr std::uint64_t kMaxSegmentBytes = std::uint64_t{16} << 20U;

  // Recovers what the folder holds, and drops a torn last write. A new log starts after `base`.
  // The entries up to there are not needed, and go if they are damaged.
  Log(std::string directory, std::uint64_t max_segment_bytes, const LogBase& base);

  // The newest that can be read from a log that may be damaged, or null.
  static MembershipPtr salvage_membership(const std::string& directory);

  // Not during a write.
  const LogOutline& outline() const { return outline_; }
  // The highest commit index that had been noted when the log was opened.
  Index recovered_commit() const { return recovered_commit_; }

  // Durably replaces the log from the first of these consecutive entries on. As far as they go,
  // the log is then known to be committed up to `commit`.
  void append(std::span<const Entry> entries, Index commit);
  // Durably drops every entry, and continues after `base`.
  void reset(const LogBase& base);
  // The last call before closing; lets recovery tell damage to the final write from a crash.
  void seal(Index commit);

  // Written entries of [first, last], up to about `max_bytes`. None if `first` has been cut.
  // Damage goes to disk::report_damage().
  std::vector<Entry> read(Index first, Index last, std::size_t max_bytes) const;

  Index base() const;  // The entries up to here have been cut.
  std::uint64_t used_bytes() const;
  // The highest index through which cut() could drop whole segments.
  Index plan_cut(const Retention& retention) const;
  void cut(Index through);

  // Whether a segment has filled or is about to; true once for each such time.
  bool take_need_for_upkeep();
  // Fills a file for the next segment, if that is worthwhile, so that syncing it later need not
  // update the file system's metadata.
  void prepare_spare();
  // Whether there are more spare files than the next segment will soon need.
  bool has_surplus() const;
  void drop_surplus();

 private:
  using SegmentPtr = std::shared_ptr<Segment>;

  std::vector<SegmentPtr> open_segments(Index unneeded);
  void recover(Index unneeded);
  void drop_before(const Segment& kept, std::string_view damage);
  void leave_witness(Index reached) const;
  std::vector<std::string> check_witnesses() const;
  void start_segment(const LogBase& base, bool starts_afresh);
  File take_spare();
  File create_spare(std::uint64_t bytes);
  std::string next_path(std::string_view suffix);
  void retire(const std::vector<SegmentPtr>& segments);
  std::uint64_t next_capacity() const;
  std::size_t spares_needed() const { return is_half_full_ ? 1 : 0; }

  std::string directory_;
  std::uint64_t max_segment_bytes_;
  LogOutline outline_;
  Index recovered_commit_ = 0;

  mutable std::mutex mutex_;  // Never held while using the disk.
  std::deque<SegmentPtr> segments_;
  std::vector<File> spares_;
  std::uint64_t last_number_ = 0;
  std::uint64_t capacity_ = 0;  // Of the last segment.
  bool is_half_full_ = false;
  bool needs_upkeep_ = false;
};

}  // namespace ostraca::replication
