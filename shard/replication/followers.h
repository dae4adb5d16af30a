#pragma once

#include <deque>
#include <span>
#include <vector>

#include "shard/replication/log_outline.h"
#include "shard/replication/message.h"

namespace ostraca::replication {

// The intervals that follow from a configuration's settings.
struct Timing {
  // Bounds every promise, so that a restarted member knows how long to hold its vote.
  static constexpr Millis kMaxPromise = 500;

  explicit Timing(const SetConfig& config = {});

  Millis election;
  Millis heartbeat;
  Millis promise;  // How long a follower votes for no one else after each message.
  Millis lease;    // Shorter than that, to allow for clocks that run at different rates.
  Millis turn;     // The gap between the campaigns of successive voters.
};

// Entries that a follower needs and that are only on disk.
struct Fetch {
  ServerId follower = kNobody;
  Term term = 0;
  Index first = 0;
  Index last = 0;
};

// A leader's view of the other servers, for one term: what to send each, and the lease that their
// replies give. No I/O.
class Followers {
 public:
  static constexpr std::size_t kMaxAppendBytes = std::size_t{1} << 20U;

  struct Follower {
    ServerId id = kNobody;
    bool voter = false;
    Index match = 0;
    Index next = 0;
    Index applied = 0;
    Ambition ambition = Ambition::kNone;
    bool lacks_room = false;
    Millis heard = 0;  // 0 if never, or not since its connection broke.
    Millis stamp = 0;  // When the latest message that it answered was sent.

    std::uint64_t round = 0;
    bool probing = false;  // Gets no entries until it confirms the one before `next`.
    bool fetching = false;
    bool is_owed_message = true;
    Index told_commit = 0;
    std::deque<std::pair<Index, std::size_t>> in_flight;  // Each message's last index and weight.
    std::size_t in_flight_bytes = 0;
  };

  // The leader's first entry is the last of `log`. The references must outlive this object.
  Followers(ServerId self, const LogOutline& log, const LogTail& tail, std::vector<Message>& outbox,
            std::vector<Fetch>& fetches, Millis now);

  void update_membership();
  void on_reply(const Message& reply, Millis now);
  void on_fetched(const Fetch& fetch, std::span<const Entry> entries, Millis now);
  void on_link(ServerId id, bool is_up);
  // Each makes send() contact every follower.
  void contact_all();
  void set_serving(bool serving);
  void await_applied(Index index);

  void send(Index commit, Index stored, Millis now);
  Millis next_send() const;

  Index first_index() const { return first_index_; }
  std::span<const Follower> all() const { return followers_; }
  const Follower* find(ServerId id) const;
  bool is_responsive(const Follower& follower, Millis now) const;
  bool has_majority(Millis now) const;         // Of responsive voters.
  bool majority_lacks_room(Millis now) const;  // A commit needs a follower whose disk is full.
  // Whether a majority without the leader has stored more than its `stored`, and could elect one.
  bool have_outrun(Index stored, Millis now) const;
  Millis lease_end() const;
  // When a majority was last known to be listening.
  Millis majority_heard() const;
  // The lowest `position` among the responsive followers, or else just past the log's end.
  Index lowest(Index Follower::* position, Millis now) const;

 private:
  Follower* find_mutable(ServerId id);
  Millis majority_time(Millis Follower::* time) const;
  void rewind(Follower& follower, Index anchor);
  void send_entries(Follower& follower, Index last, Millis now);
  void send_append(Follower& follower, std::vector<Entry> entries, Millis now);
  bool is_in_leading_majority(const Follower& follower) const;
  std::ptrdiff_t followers_needed() const;
  bool lacks_commit(const Follower& follower) const;

  ServerId self_;
  const LogOutline& log_;
  const LogTail& tail_;
  std::vector<Message>& outbox_;
  std::vector<Fetch>& fetches_;
  Term term_;
  Index first_index_;
  Millis elected_;
  Timing timing_;
  std::vector<Follower> followers_;
  std::uint64_t last_round_ = 0;
  Index commit_ = 0;
  Index awaited_ = 0;
  bool serving_ = false;
  Millis heartbeat_due_;
  Millis commit_push_due_ = kNoTime;
  Index released_ = 0;  // Entries up to here go to every follower.
  Millis release_due_ = kNoTime;
};

}  // namespace ostraca::replication
