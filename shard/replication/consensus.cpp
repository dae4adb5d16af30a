#include "shard/replication/consensus.h"

#include <algorithm>

#include "proto/invariant.h"

// The log, leading and following. Elections are in consensus_election.cpp.
namespace ostraca::replication {
namespace {

// A standby this close to the commit index does not hold up commits once it votes.
constexpr Index kMaxPromotionLag = 32;

}  // namespace

Consensus::Consensus(Recovered recovered, std::uint64_t seed, Millis now)
    : self_(recovered.self),
      log_(std::move(recovered.log)),
      random_(seed),
      commit_(recovered.commit),
      stored_(log_.last()),
      applied_(recovered.applied),
      lacks_state_(recovered.lacks_state) {
  INVARIANT(log_.base() <= applied_ && applied_ <= commit_ && commit_ <= stored_);
  restart_core(recovered.vote);
  if (is_sole_voter() || term() == kFirstTerm) return;
  // Whatever was promised before the restart is forgotten, and may still hold.
  promised_until_ = now + Timing::kMaxPromise;
  loyal_until_ = promised_until_;
}

void Consensus::restart_core(Vote vote) {
  followers_.reset();
  outrun_since_ = kNoTime;
  core_.emplace(self_, vote, log_, appliable(), stored_, output_.messages);
  if (log_.membership()) timing_ = Timing(log_.membership()->config);
  leader_ = {};
}

void Consensus::adopt_term(Term term, Millis now) {
  if (role() != Role::kFollower) patient_until_ = now + timing_.election / 2;
  restart_core({.term = term});
}

Consensus::Output& Consensus::output(Millis now) {
  Index unwanted = applied_;
  if (followers_) {
    followers_->send(commit_, stored_, now);
    outrun_since_ = followers_->have_outrun(stored_, now) ? std::min(outrun_since_, now) : kNoTime;
    unwanted = std::min(unwanted, followers_->lowest(&Followers::Follower::next, now) - 1);
  }
  tail_.trim(unwanted, stored_);
  for (Message& message : output_.messages) {
    if (message.kind != MessageKind::kAppendReply) continue;
    message.applied = applied_;
    message.ambition = ambition_;
    // A stamp is a promise, and a reply to any other leader or term must not carry it.
    if (message.peer != leader_.id || message.term != term()) continue;
    message.stamp = leader_.stamp;
    if (message.granted) message.round = leader_.accepted_round;
  }
  return output_;
}

void Consensus::receive(const Message& message, Millis now) {
  if (message.peer == self_ || message.peer == kNobody) return;
  switch (message.kind) {
    case MessageKind::kAppend: return on_append(message, now);
    case MessageKind::kAppendReply: return on_append_reply(message, now);
    case MessageKind::kVote: return on_vote(message, now);
    case MessageKind::kVoteReply: return on_vote_reply(message, now);
    case MessageKind::kTakeOver: return on_take_over(message, now);
  }
}

void Consensus::append_to_log(const Entry& entry) {
  if (entry.index <= log_.last()) {
    INVARIANT(entry.index > commit_);
    log_.keep_through(entry.index - 1);
    stored_ = std::min(stored_, log_.last());
    std::erase_if(output_.writes, [&](const Entry& old) { return old.index >= entry.index; });
    ++generation_;
  }
  log_.append(entry);
  tail_.append(entry);
  output_.writes.push_back(entry);
}

void Consensus::append_own(Entry entry) {
  entry.index = log_.last() + 1;
  entry.term = term();
  append_to_log(entry);
}

void Consensus::on_stored(Index index, std::uint64_t generation) {
  // A write from before a truncation may yet be overwritten by one that is queued behind it.
  if (generation != generation_ || index <= stored_) return;
  stored_ = index;
  outrun_since_ = kNoTime;
  core_->stored(index);
  commit_ = std::max(commit_, core_->commit());
}

void Consensus::on_applied(Index index) {
  const bool was_awaited = is_apply_awaited();
  applied_ = index;
  if (was_awaited) report();
}

void Consensus::forget_through(Index index) {
  INVARIANT(index <= applied_);
  if (index <= log_.base()) return;
  log_.forget_through(index);
  core_->forget_through(index);
}

void Consensus::impose(Membership membership, Term term_step, Millis now) {
  INVARIANT(!is_installing_);
  restart_core({.term = term() + term_step});
  membership.epoch = term();
  append_own(Entry::make(EntryKind::kMembership, membership.encode()));
  restart_core(vote());
  is_behind_ = false;
  has_diverged_ = false;
  loyal_until_ = promised_until_;
  patient_until_ = now;
  skips_turn_ = true;
}

void Consensus::submit(Buffer payload) {
  INVARIANT(followers_.has_value());
  core_->submit();
  append_own(Entry::make(EntryKind::kData, std::move(payload)));
}

// Guard 5: until a leader has committed in its term, an earlier leader's change may still win.
bool Consensus::can_change_membership() const {
  return followers_ && commit_ >= std::max(followers_->first_index(), log_.membership_index());
}

void Consensus::change_membership(const Membership& next) {
  INVARIANT(can_change_membership() && next.is_voter(self_));
  core_->submit_change(next.servers);
  append_own(Entry::make(EntryKind::kMembership, next.encode()));
  timing_ = Timing(next.config);
  followers_->update_membership();
}

void Consensus::reconcile_membership(std::span<const Sighting> sightings, Millis now) {
  if (!can_change_membership()) return;
  const auto is_responsive = [&](ServerId id) {
    return id == self_ || followers_->is_responsive(*followers_->find(id), now);
  };
  const auto is_caught_up = [&](ServerId id) {
    const Followers::Follower& follower = *followers_->find(id);
    return is_responsive(id) && follower.match > 0 && follower.match + kMaxPromotionLag >= commit_;
  };
  const Observations seen{self_, sightings, is_responsive, is_caught_up};
  if (const auto next = plan_membership_step(*log_.membership(), seen)) change_membership(*next);
}

void Consensus::on_append_reply(const Message& message, Millis now) {
  if (!followers_ || message.term < term()) return;
  if (message.term > term()) return adopt_term(message.term, now);
  followers_->on_reply(message, now);
  if (!message.granted) return;
  core_->receive(message);
  commit_ = std::max(commit_, core_->commit());
}

void Consensus::on_fetched(const Fetch& fetch, std::span<const Entry> entries, Millis now) {
  if (followers_) followers_->on_fetched(fetch, entries, now);
}

void Consensus::on_append(const Message& message, Millis now) {
  Message refusal{.kind = MessageKind::kAppendReply, .peer = message.peer, .term = term()};
  if (message.term < term() || (message.term == term() && followers_)) {
    output_.messages.push_back(refusal);
    return;
  }
  hear_leader(message, now);
  const std::optional<Index> anchor = find_better_anchor(message);
  if (!anchor) return accept(message);
  refusal.term = term();
  refusal.index = *anchor;
  refusal.round = message.round;
  output_.messages.push_back(refusal);
}

void Consensus::hear_leader(const Message& message, Millis now) {
  if (message.term > term()) {
    restart_core({.term = message.term});
  } else if (role() != Role::kFollower) {
    restart_core(vote());
  }
  leader_.id = message.peer;
  if (message.stamp >= leader_.stamp) {
    leader_.stamp = message.stamp;
    leader_.serving = message.serving;
    leader_.commit = message.commit;
    leader_.awaited = message.applied;
  }
  last_leader_ = message.peer;
  promised_until_ = std::max(promised_until_, now + std::min(message.promise, Timing::kMaxPromise));
  loyal_until_ = std::max(promised_until_, now + timing_.election);
  skips_turn_ = false;
  elections_lost_ = 0;
}

// Empty if the message continues this log. Otherwise, where the leader should try next.
std::optional<Index> Consensus::find_better_anchor(const Message& message) {
  const Index anchor = message.index;
  if (is_installing_) return anchor;
  const bool matches = log_.term_at(anchor) == message.index_term;
  if (anchor >= commit_ && matches) return std::nullopt;
  if (anchor > commit_) {
    is_behind_ = message.oldest;
    return anchor > log_.last() ? log_.last() : commit_;
  }
  // Only a forced reconfiguration can contradict a committed entry. Terms never fall along a log,
  // which shows a contradiction even in the part that has been cut.
  const bool is_cut = anchor < log_.base();
  if (is_cut ? message.index_term > log_.term_at(log_.base()) : !matches) {
    has_diverged_ = true;
    return anchor;
  }
  // Guard 3: libraft mishandles an anchor in the part of the log that it has forgotten.
  return commit_;
}

void Consensus::accept(const Message& message) {
  is_behind_ = false;
  has_diverged_ = false;
  leader_.accepted_round = std::max(leader_.accepted_round, message.round);
  const MembershipPtr old_membership = log_.membership();
  if (const Index first = core_->receive(message); first != 0) {
    for (const Entry& entry : std::span(message.entries).subspan(first - message.index - 1)) {
      append_to_log(entry);
    }
  }
  commit_ = std::max(commit_, core_->commit());
  const MembershipPtr& membership = log_.membership();
  if (membership == old_membership) return;
  core_->set_servers(membership ? membership->servers : std::span<const Server>());
  if (membership) timing_ = Timing(membership->config);
}

// Tells the leader how far this member has applied and what it wants, and nothing about the log.
void Consensus::report() {
  if (leader_.id == kNobody || followers_) return;
  output_.messages.push_back(
      {.kind = MessageKind::kAppendReply, .peer = leader_.id, .term = term()});
}

void Consensus::on_partial_message(ServerId from, Millis now) {
  if (from != leader_.id) return;
  loyal_until_ = std::max(loyal_until_, now + timing_.election);
  report();
}

bool Consensus::begin_install(const LogBase& base) {
  if (role() != Role::kFollower || !wants_checkpoint()) return false;
  // A log that reaches the checkpoint may hold later entries that were counted towards a commit.
  const bool is_covered = base.index <= commit_ || log_.term_at(base.index) == base.term;
  keeps_log_ = lacks_state_ && !has_diverged_ && log_.term_at(base.index) == base.term;
  is_installing_ = has_diverged_ || !is_covered || keeps_log_;
  is_behind_ = false;
  return is_installing_;
}

void Consensus::end_install(const LogBase& base, Millis now) {
  INVARIANT(is_installing_ && stored_ == log_.last());
  if (keeps_log_) {
    commit_ = std::max(commit_, base.index);
  } else {
    log_ = LogOutline(base);
    tail_ = {};
    commit_ = base.index;
    stored_ = base.index;
    ++generation_;
  }
  applied_ = base.index;
  lacks_state_ = false;
  is_installing_ = false;
  is_behind_ = false;
  has_diverged_ = false;
  patient_until_ = now + timing_.election;
  restart_core(base.term > term() ? Vote{.term = base.term} : vote());
}

}  // namespace ostraca::replication
