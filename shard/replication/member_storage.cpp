#include <algorithm>

#include "server/fail_points.h"
#include "server/log.h"
#include "server/net/peer.h"
#include "shard/replication/checkpoint.h"
#include "shard/replication/member.h"

namespace ostraca::replication {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kMaxApplyBytes = std::size_t{4} << 20U;
// No client waits for a follower to apply, so it lets entries gather and takes them together.
constexpr milliseconds kFollowerRest(5);
// Bounds what a restart must replay.
constexpr std::uint64_t kMaxUnflushedBytes = std::uint64_t{64} << 20U;
// Beyond the retention, for a follower that is catching up.
constexpr std::uint64_t kMaxCatchUpBytes = std::uint64_t{1} << 30U;
constexpr milliseconds kFlushPollInterval(100);
// After this long without a write, recycled segments are not worth their room.
constexpr milliseconds kIdleInterval(3000);
constexpr milliseconds kCheckpointRetryDelay(500);
constexpr milliseconds kGreetingTimeout(5000);

}  // namespace

void Member::write_log() {
  std::vector<Entry> entries;
  Lock lock(mutex_);
  while (phase_ != Phase::kStopped || !unwritten_.empty()) {
    if (unwritten_.empty() || is_far_behind()) {
      is_writer_waiting_ = true;
      writer_wake_.wait(lock);
      is_writer_waiting_ = false;
      continue;
    }
    entries.swap(unwritten_);
    backlog_.add(entries);
    const std::uint64_t generation = core_->generation();
    const Index commit = core_->commit();
    lock.unlock();

    folder_.log().append(entries, commit);
    const Index last = entries.back().index;
    entries.clear();
    if (folder_.log().take_need_for_upkeep()) upkeep_wake_.set();

    lock.lock();
    core_->on_stored(last, generation);
    settle_and_relock(lock);
  }
  const Index commit = core_->commit();
  lock.unlock();
  folder_.log().seal(commit);
}

// A member that cannot apply as fast as entries come stops storing them, and so acknowledging them.
// If the majority needs it, that slows the primary's writers; if not, it slows nobody.
bool Member::is_far_behind() {
  return backlog_.bytes_above(core_->applied()) > options_.max_apply_lag_bytes && can_apply() &&
         !core_->is_installing() && phase_ != Phase::kStopped;
}

bool Member::can_apply() const {
  return core_->applied() < core_->appliable() && !core_->lacks_state();
}

bool Member::applier_has_work() const {
  return machine_term_ != serving_term_ || !errands_.empty() || can_apply();
}

bool Member::applier_is_needed() const {
  if (!applier_has_work()) return false;
  return !is_applier_resting_ || core_->followers() != nullptr || core_->is_apply_awaited() ||
         !errands_.empty();
}

void Member::run_applier() {
  Lock lock(mutex_);
  // stop() has ended the leadership, and the log keeps what is not yet applied.
  while (phase_ != Phase::kStopped || machine_term_ != 0) {
    if (machine_term_ != serving_term_) {
      change_role(lock);
    } else if (!errands_.empty()) {
      run_errand(lock);
    } else if (!applier_has_work()) {
      is_applier_waiting_ = true;
      applier_wake_.wait(lock);
    } else if (apply_batch(lock) && core_->followers() == nullptr && machine_term_ == 0) {
      is_applier_resting_ = true;
      is_applier_waiting_ = true;
      if (!applier_is_needed()) applier_wake_.wait_for(lock, kFollowerRest);
      is_applier_resting_ = false;
    }
    is_applier_waiting_ = false;
  }
}

void Member::change_role(Lock& lock) {
  const Term term = machine_term_ == 0 ? serving_term_ : 0;
  lock.unlock();
  if (term == 0) {
    machine_.stop_leading();
  } else {
    machine_.start_leading(term);
  }
  lock.lock();
  machine_term_ = term;
  settle_and_relock(lock);
}

// Returns whether it took all that there was.
bool Member::apply_batch(Lock& lock) {
  const Index first = core_->applied() + 1;
  const Index last = core_->appliable();
  std::vector<Entry> entries;
  core_->tail().read(first, last, kMaxApplyBytes, entries);
  applying_index_ = entries.empty() ? last : entries.back().index;
  lock.unlock();
  if (entries.empty()) entries = folder_.log().read(first, last, kMaxApplyBytes);
  INVARIANT(!entries.empty());
  fail_points::before_applying();

  std::vector<CommittedEntry> committed;
  committed.reserve(entries.size());
  for (const Entry& entry : entries) {
    committed.push_back({entry.index, entry.kind == EntryKind::kData ? entry.payload : ""});
    unflushed_bytes_ += entry.weight();
  }
  committed_.add(entries);
  machine_.apply(committed);
  committed_.wake();
  const Index applied = committed.back().index;
  entries.clear();
  const std::uint64_t flush_bytes =
      std::clamp(options_.log_retention_bytes / 2, Log::kMinSegmentBytes, kMaxUnflushedBytes);
  const bool is_flushing = unflushed_bytes_ >= flush_bytes;
  if (is_flushing) {
    machine_.start_flush();
    unflushed_bytes_ = 0;
  }

  lock.lock();
  core_->on_applied(applied);
  apply_times_.note(first, now_millis());
  if (is_flushing) {
    flush_index_ = applied;
    upkeep_wake_.set();
  }
  settle_and_relock(lock);
  return applied == last;
}

void Member::run_errand(Lock& lock) {
  Errand& errand = *errands_.front();
  errands_.pop_front();
  lock.unlock();
  try {
    errand.work();
  } catch (const Error&) {
    errand.failure = std::current_exception();
  }
  lock.lock();
  errand.is_done = true;
  changed_.notify_all();
}

// Only for tasks of this member, which end before the applier does.
void Member::on_applier(FunctionRef<void()> work) {
  Errand errand{.work = work};
  Lock lock(mutex_);
  errands_.push_back(&errand);
  settle_and_relock(lock);
  while (!errand.is_done) changed_.wait_uninterruptibly(lock);
  if (errand.failure) std::rethrow_exception(errand.failure);
}

void Member::fetch_entries(const Fetch& fetch) {
  std::vector<Entry> entries;
  net::run_blocking([&] {
    try {
      entries = folder_.log().read(fetch.first, fetch.last, Followers::kMaxAppendBytes);
    } catch (const Error& error) {
      halt(error.what());
    }
  });
  Lock lock(mutex_);
  core_->on_fetched(fetch, entries, now_millis());
  settle(lock);
}

void Member::keep_log() {
  bool is_idle = false;
  while (true) {
    const Index durable = machine_.durable_index();
    net::run_blocking([&] {
      cut_log();
      try {
        folder_.log().prepare_spare();
        if (is_idle) folder_.log().drop_surplus();
      } catch (const Error& error) {
        log::warning("cannot keep the log's spare files: {}", error.what());
      }
    });
    Lock lock(mutex_);
    const Index last = core_->log().last();
    const bool is_flushing = durable < flush_index_;
    lock.unlock();

    net::Deadline deadline = net::kNever;
    if (folder_.log().has_surplus()) deadline = net::Clock::now() + kIdleInterval;
    if (is_flushing) deadline = net::Clock::now() + kFlushPollInterval;
    const bool was_woken = upkeep_wake_.take(deadline);
    lock.lock();
    is_idle = !was_woken && !is_flushing && core_->log().last() == last;
  }
}

void Member::cut_log() {
  const std::lock_guard cutting(cut_mutex_);
  const Index durable = machine_.durable_index();
  Lock lock(mutex_);
  Retention retention{
      .durable = std::min(durable, core_->applied()),
      .held_by_responsive = durable,
      .bytes = options_.log_retention_bytes,
      .max_bytes = options_.log_retention_bytes + kMaxCatchUpBytes + backlog_bytes_};
  if (const Followers* followers = core_->followers()) {
    retention.held_by_responsive = followers->lowest(&Followers::Follower::match, now_millis());
  }
  // However long the copy takes, its receiver will need all that was logged meanwhile.
  if (checkpoints_in_transit_ > 0) return;
  const Index cut = folder_.log().plan_cut(retention);
  core_->forget_through(std::min(cut, core_->applied()));
  lock.unlock();
  try {
    folder_.log().cut(cut);
  } catch (const Error& error) {
    halt(error.what());
  }
}

void Member::fetch_checkpoint() {
  Lock lock(mutex_);
  const std::string source = transport_.caller_host(core_->leader());
  lock.unlock();
  const std::string path = folder_.incoming_path();
  try {
    log::info("the log cannot bring this member up to date; copying the data from {}", source);
    net::run_blocking([&] { remove_folder(path); });
    const net::Deadline deadline = net::Clock::now() + kGreetingTimeout;
    const Document command = greeting().to_command(kCheckpointCommand);
    net::Socket socket = net::open_stream(net::Address::parse(source), command, deadline);
    socket.write("?", deadline);
    const LogBase base = receive_checkpoint(socket, path);
    on_applier([&] { install_checkpoint(base); });
    net::run_blocking([&] { remove_folder(path); });
  } catch (const Error& error) {
    net::check_interrupt();
    log::warning("could not copy the data from {}: {}", source, error.what());
    net::sleep_for(kCheckpointRetryDelay);
  }
  lock.lock();
  is_fetching_checkpoint_ = false;
  settle(lock);
}

// On the applier thread.
void Member::install_checkpoint(const LogBase& base) {
  const std::lock_guard cutting(cut_mutex_);
  Lock lock(mutex_);
  if (!core_->begin_install(base)) return;
  settle_and_relock(lock);
  changed_.wait_for(lock, [this] { return core_->stored() == core_->log().last(); });
  const bool keeps_log = core_->keeps_log();
  lock.unlock();
  committed_.restart_after(base.index);
  try {
    keeps_log ? folder_.install_state(base, machine_) : folder_.install(base, machine_);
  } catch (const Error& error) {
    halt(error.what());
  }
  log::info("installed a copy of the data as of entry {}", base.index);
  lock.lock();
  ready_index_ = std::max(base.index, core_->leader_commit());
  core_->end_install(base, now_millis());
  unflushed_bytes_ = 0;
  flush_index_ = 0;
  settle(lock);
}

void Member::serve_checkpoint(net::Socket& socket) {
  char ready = 0;
  socket.read_some({&ready, 1}, net::Clock::now() + kGreetingTimeout);
  Lock lock(mutex_);
  const std::string path = folder_.outgoing_path(++checkpoints_served_);
  ++checkpoints_in_transit_;
  lock.unlock();
  try {
    LogBase base;
    on_applier([&] {
      const Index index = machine_.create_checkpoint(path);
      const std::lock_guard inner(mutex_);
      base = core_->log().base_at(index);
    });
    send_checkpoint(socket, path, base);
  } catch (const Error& error) {
    log::warning("could not send a copy of the data: {}", error.what());
  }
  lock.lock();
  --checkpoints_in_transit_;
  backlog_bytes_ = folder_.log().used_bytes();
  lock.unlock();
  net::run_blocking([&] { remove_folder(path); });
}

}  // namespace ostraca::replication
