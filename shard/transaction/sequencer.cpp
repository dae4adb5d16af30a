#include "shard/transaction/sequencer.h"

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <set>

#include "server/net/sync.h"
#include "shard/storage/undecided.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kMaxPendingBytes = std::size_t{32} << 20;
constexpr std::size_t kMaxPendingWriteSets = 4096;
// A write set this large is sent at once; smaller ones leave together at the end of the turn.
constexpr std::size_t kSendAtOnceBytes = std::size_t{64} << 10;
constexpr std::size_t kCatalogSlots = 4096;
// Reads up to this far past a logged ceiling's cause need no further trip through the log.
constexpr std::uint32_t kCeilingLeadSeconds = 1;
constexpr std::chrono::milliseconds kPausePatience{500};

struct PendingWriteSet {
  SealedWriteSet sealed;
  ClusterTime time;
  net::Condition finished;

  std::span<const Change> tracked_changes() const {
    return sealed.is_unread ? std::span<const Change>() : sealed.changes;
  }
};

ClusterTime just_before(ClusterTime time) { return ClusterTime::from_bits(time.bits() - 1); }

[[noreturn]] void fail_not_primary() { fail(ErrorCode::kNotWritablePrimary, "not primary"); }

}  // namespace

struct Sequencer::Impl {
  Impl(Store& store, ClusterClock& clock) : store(store), clock(clock) {}

  // All of these need the mutex.
  void add(std::shared_ptr<PendingWriteSet> added) {
    for (const Change& change : added->tracked_changes()) {
      // The map's key refers to a write set's bytes too, so it is replaced along with the value.
      if (newest_changes.try_emplace(change.key, &change).second) continue;
      newest_changes.erase(change.key);
      newest_changes.emplace(change.key, &change);
    }
    pending_bytes += added->sealed.bytes.size();
    pending.push_back(std::move(added));
    full = is_full();
  }

  void remove_oldest() {
    PendingWriteSet& oldest = *pending.front();
    for (const Change& change : oldest.tracked_changes()) {
      const auto newest = newest_changes.find(change.key);
      if (newest->second == &change) newest_changes.erase(newest);
    }
    pending_bytes -= oldest.sealed.bytes.size();
    oldest.finished.notify_all();
    pending.pop_front();
    full = is_full();
  }

  bool is_full() const {
    return pauses > 0 || pending_bytes >= kMaxPendingBytes ||
           pending.size() >= kMaxPendingWriteSets;
  }

  void outwait_pause(std::unique_lock<std::mutex>& lock, IfPaused if_paused) {
    if (pauses == 0 || if_paused == IfPaused::kGoOn) return;
    const net::Deadline deadline =
        if_paused == IfPaused::kWait ? net::kNever : net::Clock::now() + kPausePatience;
    if (progressed.wait_for(lock, [this] { return pauses == 0; }, deadline)) return;
    fail(ErrorCode::kLockTimeout, "A shard is locked against writes");
  }

  // A primary stamps only above its clock, and a later one only above the ceiling.
  ClusterTime final_time(bool primary, ClusterTime applied) const {
    if (!primary) return applied;
    ClusterTime time = std::min(clock.latest(), ceiling);
    if (!pending.empty()) time = std::min(time, just_before(pending.front()->time));
    return std::max(time, applied);
  }

  ClusterTime closed_time(bool primary, ClusterTime applied) const {
    return undecided ? just_before(undecided->front()->prepared_at) : final_time(primary, applied);
  }

  // The closed time once a write set that gets this time is in the log.
  ClusterTime closed_by(const SealedWriteSet& next, ClusterTime time) const {
    for (const ClusterTime prepared : stamped_prepares) {
      if (prepared != next.decides) return just_before(prepared);
    }
    return next.prepares ? just_before(time) : time;
  }

  // The newest pending write set at or below `time`.
  std::shared_ptr<PendingWriteSet> find(ClusterTime time) const {
    const auto above =
        std::ranges::upper_bound(pending, time, {}, [](const auto& set) { return set->time; });
    return above == pending.begin() ? nullptr : *std::prev(above);
  }

  Store& store;
  ClusterClock& clock;
  replication::Replica* replica = nullptr;
  std::atomic<bool> full = false;

  std::mutex mutex;
  net::Condition progressed;
  std::deque<std::shared_ptr<PendingWriteSet>> pending;  // By time.
  std::size_t pending_bytes = 0;
  std::int64_t pauses = 0;
  boost::unordered_flat_map<std::string_view, const Change*> newest_changes;
  std::array<ClusterTime, kCatalogSlots> catalog_changes;
  // The times of the prepares that no stamped write set decides, and the same for applied ones.
  std::set<ClusterTime> stamped_prepares;
  std::shared_ptr<const UndecidedList> undecided;
  Origin origin;
  ClusterTime term_start;
  ClusterTime ceiling;      // Applied.
  Stamp last_term_applied;  // How far the last term that this member led had come.
};

Sequencer::Sequencer(Store& store, ClusterClock& clock)
    : impl_(std::make_unique<Impl>(store, clock)) {}

Sequencer::~Sequencer() = default;

void Sequencer::attach(replication::Replica& replica) { impl_->replica = &replica; }

replication::Term Sequencer::require_term() const {
  const replication::Term term = term_;
  if (term == 0) fail_not_primary();
  return term;
}

void Sequencer::wait_for_room(IfPaused if_paused) {
  if (!impl_->full) return;
  impl_->replica->flush();
  std::unique_lock lock(impl_->mutex);
  for (impl_->outwait_pause(lock, if_paused); impl_->full; impl_->outwait_pause(lock, if_paused)) {
    impl_->progressed.wait(lock);
  }
}

std::int64_t Sequencer::pause_writes() {
  const std::lock_guard lock(impl_->mutex);
  require_term();
  impl_->full = true;
  impl_->progressed.notify_all();
  return ++impl_->pauses;
}

std::optional<std::int64_t> Sequencer::resume_writes() {
  const std::lock_guard lock(impl_->mutex);
  if (impl_->pauses == 0) return std::nullopt;
  --impl_->pauses;
  impl_->full = impl_->is_full();
  impl_->progressed.notify_all();
  return impl_->pauses;
}

Sequencer::Stamped Sequencer::stamp(replication::Term term, ClusterTime basis,
                                    std::span<const CatalogUse> names,
                                    std::optional<SealedWriteSet> writes, IfPaused if_paused) {
  std::shared_ptr<PendingWriteSet> added;
  const bool is_small = writes && writes->bytes.size() < kSendAtOnceBytes;
  if (writes) {
    added = std::make_shared<PendingWriteSet>();
    added->sealed = std::move(*writes);
  }

  std::unique_lock lock(impl_->mutex);
  impl_->outwait_pause(lock, if_paused);
  if (term != term_) fail_not_primary();
  for (const CatalogUse& name : names) {
    const ClusterTime changed = impl_->catalog_changes[name.name_hash % kCatalogSlots];
    if (changed > basis) return {false, {term, changed}};
  }
  if (!added) {
    return {true, {term, impl_->pending.empty() ? applied_time() : impl_->pending.back()->time}};
  }

  // It found room just before the pause, and will wait when it is redone.
  if (impl_->pauses > 0 && !names.empty()) return {false, {}};

  const ClusterTime time = impl_->clock.tick();
  added->time = time;
  SealedWriteSet& sealed = added->sealed;
  sealed.set_times(time, impl_->closed_by(sealed, time));
  impl_->replica->propose(term, sealed.bytes.view());
  if (sealed.prepares) impl_->stamped_prepares.insert(time);
  if (sealed.decides) impl_->stamped_prepares.erase(*sealed.decides);
  impl_->add(std::move(added));
  for (const CatalogUse& name : names) {
    if (name.changed) impl_->catalog_changes[name.name_hash % kCatalogSlots] = time;
  }
  lock.unlock();

  net::Loop* loop = net::Loop::current();
  if (loop != nullptr && is_small) {
    loop->at_end_of_turn([replica = impl_->replica] { replica->flush(); });
  } else {
    impl_->replica->flush();
  }
  return {true, {term, time}};
}

Stamp Sequencer::stamp_no_op() {
  return stamp(require_term(), {}, {}, WriteSetBuilder().seal()).stamp;
}

Sequencer::Pending Sequencer::find_pending(std::string_view key, std::string& value) const {
  const std::lock_guard lock(impl_->mutex);
  const auto found = impl_->newest_changes.find(key);
  if (found == impl_->newest_changes.end()) return Pending::kNone;
  if (!found->second->value) return Pending::kErased;
  value = *found->second->value;
  return Pending::kPut;
}

Snapshot Sequencer::snapshot_with_pending() const {
  const std::lock_guard lock(impl_->mutex);
  Snapshot snapshot = impl_->store.latest();
  snapshot.include_late_commits();
  for (const auto& set : impl_->pending) snapshot.add_overlay({set, &set->sealed.changes});
  return snapshot;
}

void Sequencer::for_each_pending(std::string_view lower, std::string_view upper,
                                 FunctionRef<void(std::string_view)> visit) const {
  const std::lock_guard lock(impl_->mutex);
  for (const auto& set : impl_->pending) {
    const Overlay& changes = set->sealed.changes;
    auto change = std::ranges::lower_bound(changes, lower, {}, &Change::key);
    for (; change != changes.end() && change->key < upper; ++change) visit(change->key);
  }
}

void Sequencer::wait(Stamp stamp) {
  if (stamp.term == 0) return;
  std::unique_lock lock(impl_->mutex);
  while (stamp.term == term_) {
    const std::shared_ptr<PendingWriteSet> awaited = impl_->find(stamp.time);
    if (!awaited) return;
    awaited->finished.wait(lock);
  }
  const Stamp& reached = impl_->last_term_applied;
  if (stamp.term == reached.term && stamp.time <= reached.time) return;
  fail(ErrorCode::kInterruptedDueToReplStateChange,
       "The primary stepped down before the write was known to be committed");
}

void Sequencer::wait_for_stamped(replication::Term term) { wait(stamp(term, {}, {}, {}).stamp); }

bool Sequencer::wait_for_applied_time(ClusterTime time, net::Deadline deadline) {
  if (applied_time() >= time) return true;
  std::unique_lock lock(impl_->mutex);
  return impl_->progressed.wait_for(lock, [&] { return applied_time() >= time; }, deadline);
}

ClusterTime Sequencer::final_time() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->final_time(term_ != 0, applied_time());
}

ClusterTime Sequencer::closed_time() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->closed_time(term_ != 0, applied_time());
}

bool Sequencer::wait_for_closed_time(ClusterTime time, net::Deadline deadline) {
  std::unique_lock lock(impl_->mutex);
  const auto closed = [&] { return impl_->closed_time(term_ != 0, applied_time()) >= time; };
  return impl_->progressed.wait_for(lock, closed, deadline);
}

void Sequencer::wait_for_stamps_up_to(ClusterTime time) {
  if (applied_time() >= time) return;
  // A stamp that took its time before this holds the mutex until it is pending.
  impl_->clock.observe(time);
  wait({require_term(), time});
}

void Sequencer::close_time(ClusterTime time) {
  wait_for_stamps_up_to(time);
  {
    const std::lock_guard lock(impl_->mutex);
    if (time <= std::max(impl_->ceiling, applied_time())) return;
  }
  WriteSetBuilder renewal;
  renewal.set_ceiling({time.seconds + kCeilingLeadSeconds, time.increment});
  wait(stamp(require_term(), {}, {}, renewal.seal()).stamp);
}

Sequencer::Origin Sequencer::origin() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->origin;
}

void Sequencer::set_origin(Origin origin) {
  const std::lock_guard lock(impl_->mutex);
  impl_->origin = origin;
}

void Sequencer::publish(ClusterTime time, ClusterTime ceiling,
                        std::shared_ptr<const UndecidedList> undecided) {
  impl_->clock.advance(time);
  const std::lock_guard lock(impl_->mutex);
  impl_->store.publish(time, undecided);
  impl_->undecided.swap(undecided);
  applied_ = time.bits();
  impl_->ceiling = ceiling;
  while (!impl_->pending.empty() && impl_->pending.front()->time <= time) impl_->remove_oldest();
  impl_->progressed.notify_all();
}

ClusterTime Sequencer::term_start() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->term_start;
}

void Sequencer::start_leading(replication::Term term) {
  const std::lock_guard lock(impl_->mutex);
  impl_->clock.advance(impl_->ceiling);
  impl_->term_start = impl_->clock.tick();
  // Changes that an earlier term stamped have been applied or lost.
  impl_->catalog_changes.fill({});
  impl_->stamped_prepares.clear();
  if (impl_->undecided) {
    for (const auto& entry : *impl_->undecided) impl_->stamped_prepares.insert(entry->prepared_at);
  }
  term_ = term;
}

void Sequencer::stop_leading() {
  const std::lock_guard lock(impl_->mutex);
  impl_->last_term_applied = {term_.exchange(0), applied_time()};
  while (!impl_->pending.empty()) impl_->remove_oldest();
  impl_->pauses = 0;
  impl_->full = false;
  impl_->progressed.notify_all();
}

}  // namespace ostraca::shard
