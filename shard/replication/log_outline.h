#pragma once

#include <deque>
#include <vector>

#include "shard/replication/membership.h"

// What is kept of the log in memory.
namespace ostraca::replication {

// All that must be remembered of a log's prefix once its entries are gone.
struct LogBase {
  Index index = 0;
  Term term = kFirstTerm;
  MembershipPtr membership;  // May be null.

  Buffer encode() const;
  static LogBase decode(std::string_view bytes);  // Throws Error.
};

// The terms and memberships of a log. Its size does not grow with the number of entries.
class LogOutline {
 public:
  explicit LogOutline(const LogBase& base = {});

  Index base() const { return terms_.front().first; }
  Index last() const { return last_; }
  Term last_term() const { return terms_.back().value; }
  Term term_at(Index index) const;  // 0 below base() and above last().
  LogBase base_at(Index index) const;

  const MembershipPtr& membership() const { return memberships_.back().value; }
  Index membership_index() const { return memberships_.back().first; }

  void append(const Entry& entry);
  void keep_through(Index index);
  void forget_through(Index index);

 private:
  template <class T>
  struct Run {
    Index first = 0;
    T value;
  };

  // The first run of each starts at base().
  std::vector<Run<Term>> terms_;
  std::vector<Run<MembershipPtr>> memberships_;
  Index last_;
};

// The newest entries, with their payloads.
class LogTail {
 public:
  // Replaces the entries at and above its index, if there are any.
  void append(const Entry& entry);
  // Drops the entries up to `unwanted`, and more of those up to `on_disk` if it is too large.
  void trim(Index unwanted, Index on_disk);
  // Adds entries of [first, last] until they weigh `max_bytes`; none if `first` has been dropped.
  void read(Index first, Index last, std::size_t max_bytes, std::vector<Entry>& out) const;

 private:
  std::deque<Entry> entries_;
  std::size_t bytes_ = 0;
};

}  // namespace ostraca::replication
