#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "shard/replication/followers.h"
#include "shard/replication/raft_core.h"

namespace ostraca::replication {

// One member's part in Raft, free of I/O and of clocks: events go in, and work comes out.
// After any number of events the caller calls output() and, in this order,
//   1. stops relying on a lease that lease_end() no longer gives,
//   2. makes vote() durable if it has changed,
//   3. starts the writes and the fetches, and sends the messages.
// Messages may be lost, repeated or reordered. Not thread-safe.
class Consensus {
 public:
  struct Output {
    // To be written in order. Each replaces the entries at and above its index.
    std::vector<Entry> writes;
    std::vector<Message> messages;
    std::vector<Fetch> fetches;
  };

  struct Recovered {
    ServerId self = kNobody;
    Vote vote;
    LogOutline log;
    Index commit = 0;
    Index applied = 0;
    bool lacks_state = false;  // Then `applied` is the log's base.
  };

  Consensus(Recovered recovered, std::uint64_t seed, Millis now);

  // The caller empties what it takes.
  Output& output(Millis now);

  void receive(const Message& message, Millis now);
  // Part of a long message has arrived, which shows that its sender is alive.
  void on_partial_message(ServerId from, Millis now);
  // The connection that carries our requests to a server.
  void on_link(ServerId id, bool is_up, Millis now);
  // A server has closed the connection that carries its requests.
  void on_hang_up(ServerId id);
  // The log is durable up to `index`, by writes taken while generation() had that value.
  void on_stored(Index index, std::uint64_t generation);
  void on_fetched(const Fetch& fetch, std::span<const Entry> entries, Millis now);
  void on_applied(Index index);
  // This process did not run for a while, so silence says nothing about the others.
  void on_stall(Millis now);
  void tick(Millis now);
  Millis next_tick() const;

  void set_ambition(Ambition ambition, Millis now);
  // Appends a membership on no authority but the caller's, in a term `term_step` higher, and
  // campaigns. Entries that only others have are lost.
  void impose(Membership membership, Term term_step, Millis now);
  void forget_through(Index index);

  // For a leader.
  void submit(Buffer payload);
  bool can_change_membership() const;
  void change_membership(const Membership& next);
  // Takes the next step towards the member document, if there is one that it can take now.
  void reconcile_membership(std::span<const Sighting> sightings, Millis now);
  bool can_succeed(const Followers::Follower& follower, Millis now) const;
  // Whether its own disk has long failed to store what a majority without it has stored.
  bool is_leader_stuck(Millis now) const;
  // Ends the leadership and its lease for good. `successor`, if any, is told to campaign.
  void resign(ServerId successor, Millis now);

  // For a follower that the leader's log cannot help. If begin_install() agrees, the caller waits
  // for stored() to reach the log's end, replaces its state and, unless keeps_log(), its log, and
  // calls end_install().
  bool wants_checkpoint() const { return is_behind_ || has_diverged_ || lacks_state_; }
  bool begin_install(const LogBase& base);
  bool keeps_log() const { return keeps_log_; }
  void end_install(const LogBase& base, Millis now);
  bool is_installing() const { return is_installing_; }
  // It has lost its state and not its log. Until it has a checkpoint it must apply nothing, but it
  // votes, stores entries and may lead, so the set's majority does not suffer.
  bool lacks_state() const { return lacks_state_; }

  ServerId self() const { return self_; }
  Vote vote() const { return core_->vote(); }
  Term term() const { return vote().term; }
  Role role() const { return core_->role(); }
  ServerId leader() const { return leader_.id; }
  bool is_leader_serving() const { return leader_.serving; }
  Index leader_commit() const { return leader_.commit; }
  // Null unless this is the leader.
  Followers* followers() { return followers_ ? &*followers_ : nullptr; }
  const Followers* followers() const { return followers_ ? &*followers_ : nullptr; }
  // Until then no other member can be elected. 0 without a lease.
  Millis lease_end() const { return followers_ ? followers_->lease_end() : 0; }

  const LogOutline& log() const { return log_; }
  const LogTail& tail() const { return tail_; }
  Index commit() const { return commit_; }
  Index stored() const { return stored_; }
  // Never above the local disk, so that a restart finds the state within its log.
  Index appliable() const { return std::min(commit_, stored_); }
  Index applied() const { return applied_; }
  // Whether a client is waiting for this follower to apply more.
  bool is_apply_awaited() const { return leader_.awaited > applied_; }
  std::uint64_t generation() const { return generation_; }

 private:
  // What this term's leader has said.
  struct Leader {
    ServerId id = kNobody;
    bool serving = false;
    Index commit = 0;
    Index awaited = 0;
    Millis stamp = 0;
    std::uint64_t accepted_round = 0;
  };

  void restart_core(Vote vote);
  void adopt_term(Term term, Millis now);
  void after_step(Millis now);
  void append_to_log(const Entry& entry);
  void append_own(Entry entry);

  void on_append(const Message& message, Millis now);
  void hear_leader(const Message& message, Millis now);
  std::optional<Index> find_better_anchor(const Message& message);
  void accept(const Message& message);
  void report();
  void on_append_reply(const Message& message, Millis now);
  void on_vote(const Message& message, Millis now);
  void on_vote_reply(const Message& message, Millis now);
  void on_take_over(const Message& message, Millis now);

  bool is_sole_voter() const;
  bool can_campaign() const;
  Millis campaign_time() const;
  Millis resignation_time() const;
  Millis turn_delay() const;
  Millis random_below(Millis limit);

  ServerId self_;
  LogOutline log_;
  LogTail tail_;
  Output output_;
  std::optional<RaftCore> core_;
  std::optional<Followers> followers_;
  Timing timing_;
  std::uint64_t random_;

  Index commit_;
  Index stored_;
  Index applied_;
  std::uint64_t generation_ = 0;  // Counts truncations.

  Leader leader_;
  ServerId last_leader_ = kNobody;
  Ambition ambition_ = Ambition::kWilling;
  Millis promised_until_ = 0;      // A lease may rest on this member not voting until then.
  Millis loyal_until_ = 0;         // The leader is taken to be alive until then.
  Millis patient_until_ = 0;       // No campaign or resignation starts before then.
  Millis outrun_since_ = kNoTime;  // Since when the followers have been waiting for this disk.
  bool skips_turn_ = false;
  int elections_lost_ = 0;

  bool is_behind_ = false;
  bool has_diverged_ = false;
  bool is_installing_ = false;
  bool keeps_log_ = false;
  bool lacks_state_;
};

}  // namespace ostraca::replication
