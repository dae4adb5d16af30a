#include <algorithm>

#include "server/log.h"
#include "shard/replication/member.h"

namespace ostraca::replication {
namespace {

using Follower = Followers::Follower;

// How long writes may pause for a member of higher priority, and how long until the next try.
constexpr Millis kTakeoverMillis = 500;
constexpr Millis kTakeoverRetryMillis = 5000;
// A successor with more entries than this to apply would keep clients waiting.
constexpr Index kMaxTakeoverLag = 256;
constexpr Millis kStepUpMillis = 5000;
// Readers that find the lease lapsed within this time of each other share one round.
constexpr Millis kRenewalGapMillis = 10;

[[noreturn]] void fail_not_primary() { fail(ErrorCode::kNotWritablePrimary, "not primary"); }

}  // namespace

Ambition Member::ambition(Millis now) const {
  if (phase_ != Phase::kRunning || !membership_ || now < frozen_until_) return Ambition::kNone;
  if (membership_->priority(core_->self()) == 0 || !is_ready()) return Ambition::kNone;
  return now < eager_until_ ? Ambition::kEager : Ambition::kWilling;
}

// A Raft leader is primary only while it has ambition. Without, it still replicates and changes
// the membership, until it can hand over.
void Member::lead(Millis now) {
  if (core_->followers() != nullptr && is_superseded()) core_->resign(kNobody, now);
  if (core_->is_leader_stuck(now)) abandon_role(now);
  if (core_->followers() != nullptr) {
    if (!handover_) plan_handover(now);
    if (handover_) advance_handover(now);
  }
  Followers* followers = core_->followers();
  if (followers == nullptr) handover_.reset();
  const bool lacks_room = followers != nullptr && followers->majority_lacks_room(now);
  if (majority_lacks_room_.load() != lacks_room) majority_lacks_room_ = lacks_room;
  if (!is_leading(serving_term_)) serving_term_ = 0;
  if (followers != nullptr && !handover_ && ambition(now) != Ambition::kNone &&
      core_->applied() >= followers->first_index()) {
    serving_term_ = core_->term();
  }
  const Term writable = handover_ ? 0 : serving_term_;
  if (std::exchange(writable_term_, writable) != writable) proposals_.open(writable);
  submit_proposals();
  if (followers == nullptr) return;

  followers->set_serving(writable_term_ != 0 && machine_term_ == writable_term_);
  if (is_reconciled_ || handover_ || !core_->can_change_membership()) return;
  const std::vector<Sighting> sightings = transport_.sightings();
  core_->reconcile_membership(sightings, now);
  const auto is_expected = [this](const Sighting& seen) {
    const Server* server = membership_->find(seen.host);
    return server != nullptr && server->id == seen.id;
  };
  is_reconciled_ = membership_->is_complete() && std::ranges::all_of(sightings, is_expected);
}

void Member::submit_proposals() {
  const Term term = core_->followers() != nullptr ? core_->term() : 0;
  const bool is_busy = core_->appliable() < core_->log().last() && !handover_;
  // Without followers a commit is one sync, which is not worth waiting to share.
  const bool may_gather = term != 0 && !handover_ && !core_->followers()->all().empty();
  gather_until_ = proposals_.take(term, is_busy, may_gather ? now_millis() : kNoTime, payloads_);
  for (Buffer& payload : payloads_) core_->submit(std::move(payload));
  payloads_.clear();
}

ServerId Member::best_successor(FunctionRef<bool(const Follower&)> qualifies) const {
  const auto rank = [this](const Follower& follower) {
    return std::tuple(follower.ambition, membership_->priority(follower.id), follower.applied);
  };
  const Follower* best = nullptr;
  for (const Follower& follower : core_->followers()->all()) {
    if (qualifies(follower) && (best == nullptr || rank(follower) > rank(*best))) best = &follower;
  }
  return best != nullptr ? best->id : kNobody;
}

// A handover would wait for the writes under way, which this disk holds up.
void Member::abandon_role(Millis now) {
  log::warning("stepping down, since the disk does not answer and the others can carry on");
  frozen_until_ = std::max(frozen_until_, now + kTakeoverRetryMillis);
  const auto can_succeed = [&](const Follower& other) { return core_->can_succeed(other, now); };
  core_->resign(best_successor(can_succeed), now);
}

void Member::plan_handover(Millis now) {
  const Followers& followers = *core_->followers();
  const bool is_unwilling = ambition(now) == Ambition::kNone;
  if (is_unwilling && serving_term_ == core_->term()) {
    handover_ = {.deadline = now + kTakeoverMillis, .force = true};
    return;
  }
  if (followers.all().empty() || now < next_takeover_) return;
  const double own_priority = membership_->priority(core_->self());
  const ServerId successor = best_successor([&](const Follower& follower) {
    if (!follower.voter || follower.ambition == Ambition::kNone) return false;
    const bool outranks = now >= std::max(eager_until_, keeps_role_until_) &&
                          membership_->priority(follower.id) > own_priority;
    const bool is_preferred = is_unwilling || outranks || follower.ambition == Ambition::kEager;
    return is_preferred && followers.is_responsive(follower, now) &&
           follower.applied + kMaxTakeoverLag >= core_->commit();
  });
  if (successor != kNobody) handover_ = {.successor = successor, .deadline = now + kTakeoverMillis};
}

void Member::advance_handover(Millis now) {
  if (std::exchange(writable_term_, 0) != 0) proposals_.open(0);
  submit_proposals();
  // Only once all is applied has every accepted write a known outcome.
  const bool is_drained = core_->applied() == core_->log().last() || core_->lacks_state();
  const ServerId successor = best_successor([&](const Follower& follower) {
    const bool is_wanted = handover_->successor == kNobody || handover_->successor == follower.id;
    return is_wanted && core_->can_succeed(follower, now);
  });
  const auto could_succeed = [&](const Follower& follower) {
    return follower.voter && follower.ambition != Ambition::kNone &&
           core_->followers()->is_responsive(follower, now);
  };
  const bool is_leaving = phase_ == Phase::kLeaving;
  const bool is_hopeless = is_leaving && best_successor(could_succeed) == kNobody;
  const bool is_late =
      now >= handover_->deadline || (is_leaving && !core_->followers()->has_majority(now));
  if ((is_drained && (successor != kNobody || is_hopeless)) || (is_late && handover_->force)) {
    successor_ = successor;
    if (successor != kNobody) log::info("handing over to {}", membership_->find(successor)->host);
    frozen_until_ = std::max(frozen_until_, now + handover_->freeze);
    core_->resign(successor, now);
  } else if (is_late) {
    if (serving_term_ != 0 && handover_->successor != kNobody) {
      next_takeover_ = now + kTakeoverRetryMillis;
    }
    handover_.reset();
  }
}

// A reader that sees an end and then its own term knows that the two belong together.
void Member::publish_lease() {
  if (lease_term_.load() != serving_term_) {
    lease_end_ = 0;
    lease_term_ = serving_term_;
  }
  const Millis end = serving_term_ != 0 ? core_->lease_end() : 0;
  if (lease_end_.load() != end) lease_end_ = end;
}

bool Member::has_lease(Term term) const {
  const Millis end = lease_end_.load();
  return lease_term_.load() == term && (end == kNoTime || now_millis() < end);
}

void Member::confirm_primary(Term term) {
  if (has_lease(term)) return;
  if (term == 0 || lease_term_.load() != term) fail_not_primary();
  const Millis asked = now_millis();
  Lock lock(mutex_);
  if (is_leading(term) && asked - renewal_asked_ >= kRenewalGapMillis) {
    renewal_asked_ = asked;
    core_->followers()->contact_all();
  }
  settle_and_relock(lock);
  // The lease need only reach past the call, which any later round gives however slow it is.
  changed_.wait_for(lock, [&] { return serving_term_ != term || lease_end_.load() > asked; });
  if (serving_term_ != term) fail_not_primary();
}

bool Member::wait_for_members(Value w, net::Deadline deadline) {
  Lock lock(mutex_);
  const Term term = core_->term();
  // A client is answered from within apply(), before the applier says how far it has come.
  const Index index = applying_index_;
  const auto has_write = [&](const MemberConfig& member) {
    const Server* server = membership_->find(member.host);
    if (server == nullptr) return false;
    const Follower* follower = core_->followers()->find(server->id);
    return follower == nullptr || follower->applied >= index;
  };
  if (is_leading(term)) core_->followers()->await_applied(index);
  settle_and_relock(lock);
  const auto is_over = [&] {
    return !is_leading(term) || membership_->config.satisfies(w, has_write);
  };
  const bool is_in_time = reported_.wait_for(lock, is_over, deadline);
  if (!is_leading(term)) {
    fail(ErrorCode::kPrimarySteppedDown, "Primary stepped down while waiting for replication");
  }
  return is_in_time;
}

void Member::step_down(Millis freeze, Millis catch_up, bool force) {
  Lock lock = enter();
  require_config(membership_);
  if (state_ != MemberState::kPrimary) {
    fail(ErrorCode::kNotWritablePrimary, "not primary so can't step down");
  }
  const Term term = core_->term();
  // Even when forced, a moment's wait usually spares clients a failed write and an election.
  if (force && membership_->voter_count() > 1) catch_up = std::max(catch_up, kTakeoverMillis);
  handover_ = {.deadline = now_millis() + catch_up, .force = force, .freeze = freeze};
  settle_and_relock(lock);
  changed_.wait_for(lock, [&] { return is_leading(term) ? !handover_ : machine_term_ != term; });
  if (is_leading(term)) {
    fail(ErrorCode::kExceededTimeLimit,
         "No electable secondaries caught up; use {{force: true}} to step down regardless");
  }
}

void Member::step_up() {
  Lock lock = enter();
  require_config(membership_);
  const Millis now = now_millis();
  if (ambition(now) != Ambition::kNone && state_ != MemberState::kPrimary) {
    eager_until_ = now + kStepUpMillis;
    const net::Deadline deadline = to_deadline(eager_until_);
    settle_and_relock(lock);
    changed_.wait_for(lock, [this] { return state_ == MemberState::kPrimary; }, deadline);
    eager_until_ = 0;
    // Otherwise a member of higher priority would take the role back at once.
    keeps_role_until_ = now_millis() + kStepUpMillis;
  }
  if (state_ != MemberState::kPrimary) fail(ErrorCode::kCommandFailed, "Election failed.");
}

void Member::freeze(Millis duration) {
  Lock lock = enter();
  require_config(membership_);
  if (state_ == MemberState::kPrimary) {
    fail(ErrorCode::kNotSecondary, "Cannot freeze node when primary");
  }
  frozen_until_ = now_millis() + duration;
  settle(lock);
}

}  // namespace ostraca::replication
