#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "server/net/sync.h"
#include "shard/replication/entry.h"

namespace ostraca::replication {

class Log;

// The committed part of the log, for readers other than the state machine. A reader holds nothing
// back: one that is too slow finds its entries gone. Thread-safe.
class CommittedLog {
 public:
  // The log has the entries up to `last`.
  CommittedLog(const Log& log, Index last) : log_(log), last_(last) {}

  // While there is one of these, the newest entries are served from memory.
  class Subscription {
   public:
    explicit Subscription(CommittedLog& log);
    ~Subscription();
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;

   private:
    CommittedLog& log_;
  };

  // The entries above base() and up to last() can be read. They include all that are applied.
  Index base() const;
  Index last() const;
  // At least one entry, and about `max_bytes` at most; none if `first` is not in that range.
  // It may suspend.
  std::vector<Entry> read(Index first, std::size_t max_bytes) const;

  // Rises after entries have been applied, and with each wake().
  std::uint64_t generation() const;
  // Returns false if it is still `seen` at the deadline.
  bool wait(std::uint64_t seen, net::Deadline deadline);
  void wake();

  // For the member, before it applies the entries. They are on its disk.
  void add(std::span<const Entry> entries);
  // Before a checkpoint replaces the log up to `base`.
  void restart_after(Index base);

 private:
  const Log& log_;

  mutable std::mutex mutex_;
  net::Condition changed_;
  Index floor_ = 0;
  Index last_;
  std::uint64_t generation_ = 0;
  int subscriptions_ = 0;
  std::deque<Entry> newest_;  // They end at last_.
  std::size_t newest_bytes_ = 0;
};

}  // namespace ostraca::replication
