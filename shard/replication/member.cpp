#include "shard/replication/member.h"

#include <pthread.h>

#include <algorithm>

#include "server/fail_points.h"
#include "server/log.h"
#include "server/process/damage.h"
#include "server/process/disk_space.h"

namespace ostraca::replication {
namespace {

constexpr std::string_view kLoneSetName = "ostraca";
// Retention is kept in whole segments, so they must be small beside it.
constexpr std::uint64_t kSegmentsPerRetention = 8;
constexpr Millis kFarewellMillis = 1000;
// A timer this late means that the process was not running.
constexpr Millis kStallMillis = 100;

std::string home_of(const ReplicaOptions& options) {
  return fmt::format("{} {} {}", net::host_name(), options.address.to_string(), options.directory);
}

// Neither thread can skip what it failed to do.
std::thread start_thread(const char* name, std::function<void()> body) {
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    try {
      body();
    } catch (const std::exception& error) {
      halt(error.what());
    }
  });
}

Folder open_folder(const ReplicaOptions& options, Index durable_index) {
  try {
    return {options.directory, home_of(options),
            options.log_retention_bytes / kSegmentsPerRetention, durable_index};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kChecksumMismatch) throw;
    disk::report_damage(disk::Damaged::kReplication, error.what());
  }
}

void check_set(const Membership& membership, const ReplicaOptions& options) {
  const SetConfig& config = membership.config;
  if (membership.lone) return;
  if (config.name != options.set_name) {
    fail(ErrorCode::kInvalidOptions,
         "the data folder belongs to the replica set {0}; start with --replSet {0}", config.name);
  }
  if (config.configsvr != options.configsvr) {
    fail(ErrorCode::kInvalidOptions, "the data folder {} to a config server",
         config.configsvr ? "belongs" : "does not belong");
  }
}

}  // namespace

Member::Member(ReplicaOptions options, StateMachine& machine)
    : options_(std::move(options)),
      set_name_(options_.set_name.empty() ? kLoneSetName : options_.set_name),
      machine_(machine),
      folder_(open_folder(options_, machine.durable_index())),
      core_(std::in_place, folder_.recovered(), random_bits(), now_millis()),
      transport_(*this, loop_, tasks_) {
  const MembershipPtr& membership = core_->log().membership();
  if (!membership) return;
  check_set(*membership, options_);
  // A member that has joined may be passing through the entries of a set that began as a lone one.
  is_dormant_ =
      membership->lone && membership->is_voter(core_->self()) && !options_.set_name.empty();
}

void Member::start() {
  check_identity();
  Lock lock(mutex_);
  INVARIANT(phase_ == Phase::kCreated);
  phase_ = Phase::kRunning;
  const MembershipPtr recovered = core_->log().membership();
  if (recovered && recovered->member(core_->self()) != nullptr) ready_index_ = core_->commit();
  if (options_.set_name.empty()) {
    initiate_lone();
    // The last write may have been acknowledged, and a direct client reads from a secondary too.
    ready_index_ = core_->log().last();
  }
  writer_ = start_thread("log-writer", [this] { write_log(); });
  applier_ = start_thread("applier", [this] { run_applier(); });
  tasks_.spawn(loop_, [this] { keep_time(); });
  tasks_.spawn(loop_, [this] { keep_log(); });
  settle_and_relock(lock);

  changed_.wait_for(lock, [this] {
    const bool is_alone = membership_ && membership_->voter_count() == 1 &&
                          membership_->is_voter(core_->self()) &&
                          membership_->priority(core_->self()) > 0;
    return !is_alone || !may_tick() || machine_term_ != 0;
  });
}

void Member::stop() {
  Lock lock(mutex_);
  const Phase phase = phase_;
  if (phase == Phase::kLeaving || phase == Phase::kStopped) return;
  if (phase == Phase::kRunning) {
    phase_ = Phase::kLeaving;
    const Millis deadline = now_millis() + kFarewellMillis;
    successor_ = kNobody;
    if (core_->followers()) handover_ = {.deadline = deadline, .force = true};
    settle_and_relock(lock);
    // The successor may need this member's vote.
    const auto is_replaced = [&] {
      return !core_->followers() && (successor_ == kNobody || core_->leader() != kNobody);
    };
    changed_.wait_for(lock, is_replaced, to_deadline(deadline));
    if (core_->followers()) core_->resign(kNobody, now_millis());
    settle_and_relock(lock);
  }
  lock.unlock();
  // Before the applier stops, since a task may be waiting for it.
  tasks_.stop();

  lock.lock();
  phase_ = Phase::kStopped;
  changed_.notify_all();
  lock.unlock();
  if (phase == Phase::kCreated) return;
  writer_wake_.notify_one();
  applier_wake_.notify_one();
  writer_.join();
  applier_.join();
}

Member::Lock Member::enter() {
  Lock lock(mutex_);
  changed_.wait_for(lock, [this] { return phase_ != Phase::kCreated; });
  if (phase_ != Phase::kRunning) fail(ErrorCode::kShutdownInProgress, "the node is shutting down");
  return lock;
}

void Member::flush() {
  if (!proposals_.take_need_for_flush()) return;
  Lock lock(mutex_, std::try_to_lock);
  if (lock.owns_lock()) return settle(lock);
  timer_wake_.set();
}

void Member::settle(Lock& lock) {
  if (phase_ == Phase::kCreated || phase_ == Phase::kStopped) return lock.unlock();
  const Millis now = now_millis();
  follow_membership();
  if (!ready_index_ && core_->leader() != kNobody) ready_index_ = core_->leader_commit();
  core_->set_ambition(ambition(now), now);
  lead(now);
  follow_membership();

  Consensus::Output& output = core_->output(now);
  publish_lease();
  try {
    folder_.save_vote(core_->vote());
  } catch (const Error& error) {
    halt(error.what());
  }
  const bool has_messages = !output.messages.empty();
  dispatch(output);
  publish_description();
  if (changed_.has_waiters()) changed_.notify_all();

  const Millis wake_time = next_wake(now);
  const bool wakes_timer = wake_time < wake_time_;
  if (wakes_timer) wake_time_ = wake_time;
  const bool wakes_writer =
      !unwritten_.empty() && !is_far_behind() && std::exchange(is_writer_waiting_, false);
  const bool wakes_applier = applier_is_needed() && std::exchange(is_applier_waiting_, false);
  // A thread woken under the lock would only wake to wait for it.
  lock.unlock();
  if (wakes_applier) applier_wake_.notify_one();
  if (has_messages) transport_.flush();
  if (wakes_writer) writer_wake_.notify_one();
  if (wakes_timer) timer_wake_.set();
}

void Member::settle_and_relock(Lock& lock) {
  settle(lock);
  lock.lock();
}

void Member::follow_membership() {
  const MembershipPtr& latest = core_->log().membership();
  if (is_dormant_ || latest == membership_) return;
  const MembershipPtr old = std::exchange(membership_, latest);
  is_reconciled_ = false;
  if (!latest) return;
  set_id_ = latest->config.id;
  newest_epoch_ = std::max(newest_epoch_, latest->epoch);
  if (old && old->epoch != latest->epoch) transport_.reset();
  if (!old || old->config.version != latest->config.version) {
    log::info("replica set {} has configuration version {}", set_name_, latest->config.version);
  }

  std::vector<std::string> hosts;
  if (const Server* self = latest->find(core_->self())) {
    for (const Server& server : latest->servers) hosts.push_back(server.host);
    for (const MemberConfig& member : latest->config.members) hosts.push_back(member.host);
    std::erase(hosts, self->host);
  }
  transport_.set_hosts(hosts, std::chrono::seconds(latest->config.heartbeat_timeout_seconds));
}

void Member::dispatch(Consensus::Output& output) {
  for (Entry& entry : output.writes) {
    // The writer notes the commit index with each entry, so it must get none that is replaced.
    while (!unwritten_.empty() && unwritten_.back().index >= entry.index) unwritten_.pop_back();
    unwritten_.push_back(std::move(entry));
  }
  output.writes.clear();
  for (Message& message : output.messages) message.lacks_room = disk::is_low();
  if (!output.messages.empty()) transport_.send(output.messages);
  output.messages.clear();
  for (const Fetch& fetch : output.fetches) {
    tasks_.spawn(loop_, [this, fetch] { fetch_entries(fetch); });
  }
  output.fetches.clear();
  const bool has_source = core_->leader() != kNobody && core_->followers() == nullptr;
  if (core_->wants_checkpoint() && has_source && !is_fetching_checkpoint_) {
    is_fetching_checkpoint_ = true;
    tasks_.spawn(loop_, [this] { fetch_checkpoint(); });
  }
}

MemberState Member::current_state() {
  if (!membership_) return MemberState::kStartup;
  const bool has_leader = core_->leader() != kNobody;
  if (has_leader) is_evicted_ = false;
  if (membership_->member(core_->self()) == nullptr || is_evicted_) {
    // A new member passes through the configurations from before it joined.
    return was_member_ || !has_leader ? MemberState::kRemoved : MemberState::kStartup;
  }
  was_member_ = true;
  if (writable_term_ != 0 && machine_term_ == writable_term_) return MemberState::kPrimary;
  return is_ready() ? MemberState::kSecondary : MemberState::kRecovering;
}

bool Member::is_ready() const {
  return ready_index_ && core_->applied() >= *ready_index_ && !core_->wants_checkpoint() &&
         !core_->is_installing();
}

void Member::publish_description() {
  const MemberState state = current_state();
  ServerId primary = core_->is_leader_serving() ? core_->leader() : kNobody;
  if (state == MemberState::kPrimary) primary = core_->self();
  const bool is_same = state == description_.state && primary == description_.primary &&
                       membership_ == description_.membership && core_->term() == description_.term;
  if (is_same) return;
  if (state != description_.state) {
    log::info("this member is {} in term {}", state_name(state), core_->term());
  }
  {
    const std::lock_guard lock(description_mutex_);
    description_ = {state, membership_, core_->self(), primary, core_->term()};
    state_ = state;
  }
  reported_.notify_all();
  if (options_.on_change) tasks_.spawn(loop_, options_.on_change);
}

Description Member::description() const {
  const std::lock_guard lock(description_mutex_);
  return description_;
}

bool Member::may_tick() const {
  if (core_->followers() != nullptr) return true;
  return phase_ == Phase::kRunning && !is_dormant_ && !is_superseded();
}

Millis Member::next_wake(Millis now) const {
  Millis time = std::min(may_tick() ? core_->next_tick() : kNoTime, gather_until_);
  if (handover_) time = std::min(time, handover_->deadline);
  for (const Millis end : {frozen_until_, eager_until_}) {
    if (end > now) time = std::min(time, end);
  }
  return time;
}

// A deadline that moves later leaves the timer as it is, so steady traffic never resets it.
void Member::keep_time() {
  Millis planned = kNoTime;
  while (true) {
    Lock lock(mutex_);
    const Millis now = now_millis();
    if (now - kStallMillis > planned) core_->on_stall(now);
    if (may_tick()) core_->tick(now);
    wake_time_ = 0;
    settle_and_relock(lock);
    // Syncing a vote takes time, which must not be held against the other voters.
    const Millis later = now_millis();
    if (later - now > kStallMillis) core_->on_stall(later);
    wake_time_ = next_wake(now);
    planned = std::max(wake_time_, later);
    lock.unlock();
    timer_wake_.take(to_deadline(planned));
    net::cooperate();
  }
}

Greeting Member::greeting() {
  const std::lock_guard lock(mutex_);
  const Server* self = membership_ ? membership_->find(core_->self()) : nullptr;
  return {.set_name = set_name_,
          .set_id = set_id_,
          .configsvr = options_.configsvr,
          .epoch = membership_ ? membership_->epoch : 0,
          .server = core_->self(),
          .process = process_id_,
          .host = self != nullptr ? self->host : std::string(),
          .last = core_->log().last()};
}

void Member::on_messages(std::span<const Message> messages, std::uint64_t generation) {
  Lock lock(mutex_);
  if (generation != transport_.generation()) return;
  const Millis now = now_millis();
  for (const Message& message : messages) {
    if (message.entries.empty() || !fail_points::drops_log_entries()) core_->receive(message, now);
  }
  if (reported_.has_waiters()) reported_.notify_all();
  settle(lock);
}

void Member::on_partial_message(ServerId from) {
  Lock lock(mutex_);
  core_->on_partial_message(from, now_millis());
  settle(lock);
}

void Member::on_link(ServerId id, bool is_up) {
  Lock lock(mutex_);
  core_->on_link(id, is_up, now_millis());
  if (!is_up && id == successor_) successor_ = kNobody;
  is_reconciled_ = false;
  settle(lock);
}

void Member::on_refusal(const Error& error) {
  if (error.code() != ErrorCode::kNodeNotFound) return;
  Lock lock(mutex_);
  is_evicted_ = true;
  settle(lock);
}

void Member::on_hang_up(ServerId id) {
  Lock lock(mutex_);
  core_->on_hang_up(id);
  settle(lock);
}

}  // namespace ostraca::replication
