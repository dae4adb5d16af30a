#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "server/net/sync.h"
#include "shard/replication/apply_backlog.h"
#include "shard/replication/apply_times.h"
#include "shard/replication/committed_log.h"
#include "shard/replication/description.h"
#include "shard/replication/folder.h"
#include "shard/replication/proposals.h"
#include "shard/replication/replica.h"
#include "shard/replication/transport.h"

namespace ostraca::replication {

inline Millis now_millis() {
  return net::Clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}
inline net::Deadline to_deadline(Millis time) {
  return time == kNoTime ? net::kNever : net::Deadline(std::chrono::milliseconds(time));
}

inline void require_config(const MembershipPtr& membership) {
  if (!membership) fail(ErrorCode::kNotYetInitialized, "no replset config has been received");
}

// Joins Consensus to the disk, the network and the state machine. Private to this folder.
//
// Whichever thread has an event takes the mutex, tells Consensus, and calls settle(), which starts
// all the work that follows from it. No event is passed to another thread just to be handled.
// The mutex comes before the transport's, the log's and the proposals' own.
class Member final : private Transport::Owner {
 public:
  Member(ReplicaOptions options, StateMachine& machine);

  // member.cpp: starting, stopping and events.
  void start();
  void stop();
  void flush();
  const ReplicaOptions& options() const { return options_; }
  const std::string& set_name() const { return set_name_; }
  StateMachine& machine() { return machine_; }
  CommittedLog& committed_log() { return committed_; }
  Proposals& proposals() { return proposals_; }
  MemberState state() const { return state_.load(); }
  bool majority_lacks_room() const { return majority_lacks_room_.load(); }
  Description description() const;

  // member_leading.cpp: being primary, and ceasing to be.
  void confirm_primary(Term term);
  bool wait_for_members(Value w, net::Deadline deadline);
  void step_down(Millis freeze, Millis catch_up, bool force);
  void step_up();
  void freeze(Millis duration);

  // member_config.cpp: the member document, and who may join. For fibers.
  Document initiate(std::optional<DocumentView> document);
  void reconfigure(DocumentView document, bool force);
  Document config_reply(bool with_commitment);
  Document status();
  Standing standing();
  // Throws Error(DuplicateKey) if the caller is another process with this member's identity.
  void refuse_twin(const Greeting& caller);
  // Each throws unless the caller belongs, and returns what is to take over its connection.
  std::function<void(net::Socket)> admit_stream(const Greeting& caller);
  std::function<void(net::Socket)> admit_checkpoint_reader(const Greeting& caller);

  // member_progress.cpp
  Document progress();

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Phase : std::uint8_t { kCreated, kRunning, kLeaving, kStopped };

  // The primary refuses writes while it waits for a successor to have the whole log.
  struct Handover {
    ServerId successor = kNobody;  // Or anyone.
    Millis deadline = 0;
    bool force = false;  // At the deadline it resigns regardless, or else it carries on.
    Millis freeze = 0;   // For how long it then has no ambition.
  };

  // Work for the applier thread, which alone may call the state machine.
  struct Errand {
    FunctionRef<void()> work;
    std::exception_ptr failure;
    bool is_done = false;
  };

  // member.cpp
  Greeting greeting() override;
  void on_messages(std::span<const Message> messages, std::uint64_t generation) override;
  void on_partial_message(ServerId from) override;
  void on_link(ServerId id, bool is_up) override;
  void on_refusal(const Error& error) override;
  void on_hang_up(ServerId id) override;
  Lock enter();             // For a command: waits for start(), and throws once stopping.
  void settle(Lock& lock);  // Releases the lock.
  void settle_and_relock(Lock& lock);
  void follow_membership();
  void dispatch(Consensus::Output& output);
  MemberState current_state();
  bool is_ready() const;
  void publish_description();
  void keep_time();
  bool is_superseded() const { return membership_ && membership_->epoch < newest_epoch_; }
  bool may_tick() const;
  Millis next_wake(Millis now) const;

  // member_leading.cpp
  Ambition ambition(Millis now) const;
  bool is_leading(Term term) const { return core_->followers() && core_->term() == term; }
  void lead(Millis now);
  void abandon_role(Millis now);
  void plan_handover(Millis now);
  void advance_handover(Millis now);
  ServerId best_successor(FunctionRef<bool(const Followers::Follower&)> qualifies) const;
  void submit_proposals();
  void publish_lease();
  bool has_lease(Term term) const;

  // member_storage.cpp: the log-writer and applier threads, upkeep, and checkpoints.
  void write_log();
  bool is_far_behind();
  void run_applier();
  bool can_apply() const;
  bool applier_has_work() const;
  bool applier_is_needed() const;
  void change_role(Lock& lock);
  void run_errand(Lock& lock);
  bool apply_batch(Lock& lock);
  void on_applier(FunctionRef<void()> work);
  void fetch_entries(const Fetch& fetch);
  void keep_log();
  void cut_log();
  void fetch_checkpoint();
  void install_checkpoint(const LogBase& base);
  void serve_checkpoint(net::Socket& socket);

  // member_config.cpp
  void check_identity();
  void initiate_lone();
  std::string own_host() const;
  SetConfig parse_config(DocumentView document) const;
  void check_caller(const Greeting& caller);
  bool reconfigure_as_primary(const SetConfig& config, std::span<const Probe> probes,
                              net::Deadline deadline);
  void force_reconfigure(SetConfig config, std::span<const Probe> probes, const Probe& self);
  void impose(Membership next, Term term_step, Lock& lock);

  // member_progress.cpp
  Document describe_follower(const Followers::Follower& follower, std::string_view host) const;

  const ReplicaOptions options_;
  const std::string set_name_;
  StateMachine& machine_;
  const std::uint64_t process_id_ = random_bits();
  const Millis started_at_ = now_millis();
  Folder folder_;
  CommittedLog committed_{folder_.log(), machine_.durable_index()};
  std::mutex cut_mutex_;  // Keeps cuts and installations apart; comes before mutex_.
  Proposals proposals_;

  // For request threads, which must not wait for mutex_: it is held while a vote is synced.
  std::atomic<MemberState> state_ = MemberState::kStartup;
  std::atomic<Term> lease_term_ = 0;
  std::atomic<Millis> lease_end_ = 0;
  std::atomic<bool> majority_lacks_room_ = false;
  mutable std::mutex description_mutex_;
  Description description_;  // Changed under both mutexes.

  std::mutex mutex_;  // Guards all from here to the threads.
  net::Condition changed_;
  net::Condition reported_;  // A follower has said how far it has applied, or the role changed.
  Phase phase_ = Phase::kCreated;
  std::optional<Consensus> core_;
  Millis wake_time_ = 0;

  MembershipPtr membership_;  // The latest that has been acted on; null while dormant.
  ObjectId set_id_;           // From the membership, or else from the first caller.
  Term newest_epoch_ = 0;     // Of any caller, or of this member.
  bool is_dormant_ = false;   // Has a lone set's log, and waits for replSetInitiate.
  bool is_initiating_ = false;
  bool is_evicted_ = false;  // Another member says that the set has gone on without this one.
  bool was_member_ = false;
  bool is_reconciled_ = false;
  std::optional<Index> ready_index_;  // Secondary once this is applied; empty until it is known.

  Term serving_term_ = 0;  // The term in which the state machine should be leading, or 0.
  Term machine_term_ = 0;  // The term in which it is.
  Term writable_term_ = 0;
  std::optional<Handover> handover_;
  ServerId successor_ = kNobody;  // Of the latest handover, while it stays connected.
  Millis next_takeover_ = 0;
  Millis frozen_until_ = 0;
  Millis eager_until_ = 0;
  Millis keeps_role_until_ = 0;
  Millis renewal_asked_ = 0;
  Millis gather_until_ = kNoTime;
  std::vector<Buffer> payloads_;

  std::vector<Entry> unwritten_;
  ApplyBacklog backlog_;
  std::condition_variable writer_wake_;
  bool is_writer_waiting_ = false;
  std::condition_variable applier_wake_;
  bool is_applier_waiting_ = false;
  bool is_applier_resting_ = false;
  std::deque<Errand*> errands_;
  Index applying_index_ = 0;  // The last entry given to apply(), which may not have returned.
  ApplyTimes apply_times_;
  std::uint64_t unflushed_bytes_ = 0;
  Index flush_index_ = 0;  // Where the latest flush will bring the durable index.
  bool is_fetching_checkpoint_ = false;
  std::uint64_t checkpoints_served_ = 0;
  int checkpoints_in_transit_ = 0;
  std::uint64_t backlog_bytes_ = 0;  // The log's size when the latest checkpoint had been sent.

  net::Event timer_wake_;
  net::Event upkeep_wake_;
  std::thread writer_;
  std::thread applier_;
  net::Loop loop_{"replication"};
  net::TaskGroup tasks_;
  Transport transport_;
};

struct Replica::Impl {
  Member member;
};

}  // namespace ostraca::replication
