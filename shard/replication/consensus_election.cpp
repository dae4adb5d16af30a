#include <algorithm>

#include "proto/invariant.h"
#include "shard/replication/consensus.h"

// When to campaign, whom to vote for, and when to give up leading.
namespace ostraca::replication {
namespace {

// Each lost election doubles the time allowed for the next, in case votes are slow to reach disks.
constexpr int kMaxElectionDoublings = 4;
// A disk that is merely slow is cheaper to wait for than a failover.
constexpr Millis kTimeoutsUntilStuck = 2;

}  // namespace

Millis Consensus::random_below(Millis limit) {
  // Knuth's linear congruential generator, of which only the high bits are good.
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return static_cast<Millis>((random_ >> 33U) % static_cast<std::uint64_t>(limit));
}

bool Consensus::is_sole_voter() const {
  const MembershipPtr& membership = log_.membership();
  return membership && membership->is_voter(self_) && membership->voter_count() == 1;
}

// A voter without ambition campaigns too, only later: it may have entries that no other survivor
// has, and must then lead for long enough to pass them on.
bool Consensus::can_campaign() const {
  const MembershipPtr& membership = log_.membership();
  return membership && membership->is_voter(self_) && stored_ == log_.last() && !is_installing_ &&
         !has_diverged_;
}

// Voters take turns in order of priority, which splits votes less than random delays do.
Millis Consensus::turn_delay() const {
  if (skips_turn_ || ambition_ == Ambition::kEager || is_sole_voter()) return 0;
  const Membership& membership = *log_.membership();
  const auto own_rank = std::pair(membership.priority(self_), self_);
  Millis turns = 0;
  for (const Server& server : membership.servers) {
    if (!server.voter || server.id == last_leader_ || server.id == self_) continue;
    const bool is_ahead = std::pair(membership.priority(server.id), server.id) > own_rank;
    if (is_ahead || ambition_ == Ambition::kNone) ++turns;
  }
  // The first waits a little too, for those who heard the leader a moment later.
  return turns * timing_.turn + timing_.turn / 5;
}

Millis Consensus::campaign_time() const {
  if (!can_campaign()) return kNoTime;
  if (role() != Role::kFollower) return std::max(patient_until_, promised_until_);
  return std::max(loyal_until_, patient_until_) + turn_delay();
}

Millis Consensus::resignation_time() const {
  const Millis heard = followers_->majority_heard();
  if (heard == kNoTime) return kNoTime;
  // The lease keeps a lonely leader harmless, so there is no hurry to give up on slow followers.
  return std::max(heard + timing_.election * 3 / 2, patient_until_);
}

Millis Consensus::next_tick() const {
  return followers_ ? std::min(followers_->next_send(), resignation_time()) : campaign_time();
}

void Consensus::tick(Millis now) {
  if (followers_) {
    if (now >= resignation_time()) resign(kNobody, now);
    return;
  }
  if (now < campaign_time()) return;
  if (role() == Role::kCandidate) ++elections_lost_;
  leader_ = {};
  core_->campaign();
  after_step(now);
}

// For a step that may have started or won an election.
void Consensus::after_step(Millis now) {
  if (role() == Role::kPreCandidate) {
    patient_until_ = now + timing_.turn + random_below(timing_.turn);
  } else if (role() == Role::kCandidate) {
    const Millis allowed = timing_.election / 5 << std::min(elections_lost_, kMaxElectionDoublings);
    patient_until_ = now + allowed + random_below(allowed);
  } else if (role() == Role::kLeader) {
    commit_ = std::max(commit_, core_->commit());
    append_own({});
    followers_.emplace(self_, log_, tail_, output_.messages, output_.fetches, now);
    leader_ = {.id = self_};
    last_leader_ = kNobody;
    patient_until_ = now;
    elections_lost_ = 0;
    skips_turn_ = false;
    is_behind_ = false;
  }
}

void Consensus::on_vote(const Message& message, Millis now) {
  const bool is_bound = followers_ || now < loyal_until_;
  // A transfer is exempt, as the leader that asked for it has given up its lease.
  if (is_bound && !message.transfer) {
    output_.messages.push_back({.kind = MessageKind::kVoteReply,
                                .peer = message.peer,
                                .term = term(),
                                .pre_vote = message.pre_vote});
    return;
  }
  if (!message.pre_vote && message.term > term()) adopt_term(message.term, now);
  core_->receive(message);
  if (!output_.messages.back().granted || followers_) return;
  // Competing with the candidate that it has just backed would split the vote.
  const Millis pause = message.pre_vote ? timing_.turn : timing_.election / 3;
  patient_until_ = std::max(patient_until_, now + pause);
}

void Consensus::on_vote_reply(const Message& message, Millis now) {
  const Role asked_as = message.pre_vote ? Role::kPreCandidate : Role::kCandidate;
  if (role() != asked_as) return;
  if (!message.granted) {
    if (message.term > term()) adopt_term(message.term, now);
    return;
  }
  if (message.term != term() + (message.pre_vote ? 1 : 0)) return;
  core_->receive(message);
  if (role() != asked_as) after_step(now);
}

void Consensus::on_take_over(const Message& message, Millis now) {
  if (message.term != term() || role() != Role::kFollower || !can_campaign()) return;
  core_->receive(message);
  if (role() == Role::kFollower) return;
  leader_ = {};
  after_step(now);
}

// Guard 7: a successor that lacks an entry cannot win, and the set would wait out a timeout.
bool Consensus::can_succeed(const Followers::Follower& follower, Millis now) const {
  return follower.voter && follower.ambition != Ambition::kNone && follower.match == log_.last() &&
         followers_->is_responsive(follower, now);
}

bool Consensus::is_leader_stuck(Millis now) const {
  return outrun_since_ <= now - kTimeoutsUntilStuck * timing_.election;
}

void Consensus::resign(ServerId successor, Millis now) {
  INVARIANT(followers_.has_value());
  // The followers should know how much is committed, and that there is no primary.
  followers_->set_serving(false);
  followers_->contact_all();
  followers_->send(commit_, stored_, now);
  restart_core(vote());
  loyal_until_ = promised_until_;
  patient_until_ = is_sole_voter() ? now : now + timing_.election;
  if (successor == kNobody) return;
  output_.messages.push_back({.kind = MessageKind::kTakeOver,
                              .peer = successor,
                              .term = term(),
                              .index = log_.last(),
                              .index_term = log_.last_term()});
}

void Consensus::set_ambition(Ambition ambition, Millis now) {
  if (ambition == ambition_) return;
  ambition_ = ambition;
  if (ambition == Ambition::kEager && role() == Role::kFollower) patient_until_ = now;
  report();
}

void Consensus::on_link(ServerId id, bool is_up, Millis now) {
  if (followers_) followers_->on_link(id, is_up);
  if (is_up && role() == Role::kPreCandidate) patient_until_ = now;
}

// A leader that hangs up has most likely died, so only the promise is worth waiting out.
void Consensus::on_hang_up(ServerId id) {
  if (id != leader_.id) return;
  loyal_until_ = promised_until_;
  leader_.serving = false;
}

void Consensus::on_stall(Millis now) {
  if (is_sole_voter()) return;
  outrun_since_ = kNoTime;
  patient_until_ = std::max(patient_until_, now + 2 * timing_.heartbeat);
}

}  // namespace ostraca::replication
