#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "shard/replication/entry.h"

namespace ostraca::replication {

// Gathers proposals into the payloads of future entries. While an entry is on its way, the next
// one grows, so a busy set pays for one message and one sync per round and not per write.
// Thread-safe, under a lock of its own that is never held for long.
class Proposals {
 public:
  static constexpr std::size_t kFullBytes = std::size_t{1} << 20U;

  // Takes proposals for that term only; 0 for none.
  void open(Term term);
  // False, having added nothing, unless it is open for `term`.
  bool add(Term term, std::string_view bytes);
  // True once after add() has left something that take() would give.
  bool take_need_for_flush() { return needs_flush_.load() && needs_flush_.exchange(false); }

  // Moves out the payloads made in `term`, and drops any of another. If `is_busy`, it keeps one
  // that is not full, and the caller must ask again once it is no longer busy.
  // Returns when to call again for proposals that are waiting for company, or kNoTime; as `now`,
  // that takes them at once.
  Millis take(Term term, bool is_busy, Millis now, std::vector<Buffer>& out);

 private:
  int wanted() const;
  bool finish_gathering(Millis now);

  std::mutex mutex_;
  Term open_term_ = 0;
  Term payload_term_ = 0;
  std::vector<Buffer> full_;
  Buffer growing_;
  int gathered_ = 0;  // Proposals in it.
  int last_gathered_ = 0;
  double crowd_ = 0;  // An estimate of the writers that are active.
  Millis gather_until_ = kNoTime;
  bool is_busy_ = false;
  std::atomic<bool> needs_flush_ = false;
};

}  // namespace ostraca::replication
