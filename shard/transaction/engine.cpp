#include "shard/transaction/engine.h"

#include "server/log.h"
#include "server/net/peer.h"
#include "shard/storage/store.h"
#include "shard/transaction/applier.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/lock_table.h"
#include "shard/transaction/multi_write_gate.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

using namespace std::chrono_literals;

// How long a secondary gives the log to bring a time before it asks the primary to log one.
constexpr auto kReplicationGrace = 5ms;
constexpr auto kAdvanceTimeout = 500ms;

struct Duty {
  net::Loop* loop;
  std::function<void()> run;
};

}  // namespace

struct Engine::Impl {
  Impl(Engine& engine, const std::string& directory, std::size_t memory_bytes, ClusterClock& clock)
      : clock(clock),
        store(directory, memory_bytes),
        sequencer(store, clock),
        applier(store, catalog, outcomes, ledger, sequencer,
                [this](bool primary) { change_role(primary); }),
        transactions(engine) {}

  void change_role(bool primary) {
    if (running_duties) running_duties->stop(ErrorCode::kInterruptedDueToReplStateChange);
    running_duties.reset();
    if (!primary) return;
    running_duties.emplace();
    for (const Duty& duty : duties) {
      running_duties->spawn(*duty.loop, [this, &duty] {
        // The replica takes proposals only once it has announced the new role.
        while (replica->state() != replication::MemberState::kPrimary) net::sleep_for(1ms);
        duty.run();
      });
    }
  }

  void ask_primary_to_advance(ClusterTime time) const {
    const std::string primary = replica->primary_address();
    if (primary.empty()) return;
    try {
      const Document command{{"_advanceTime", time},
                             {"$db", "admin"},
                             {"$clusterTime", Document{{"own", clock.latest()}}}};
      net::call(net::Address::parse(primary), command, net::Clock::now() + kAdvanceTimeout);
    } catch (const Error& error) {
      if (!is_retryable(error.code())) throw;
      log::debug("The primary did not advance the time: {}", error.what());
    }
  }

  // Returns true once `time` is applied, or false once this member is primary.
  bool follow_to(ClusterTime time) {
    for (net::Duration patience = kReplicationGrace; sequencer.term() == 0;
         patience = kAdvanceTimeout) {
      if (sequencer.wait_for_applied_time(time, net::Clock::now() + patience)) return true;
      ask_primary_to_advance(time);
    }
    return false;
  }

  void make_final(ClusterTime time) {
    if (time <= sequencer.applied_time()) return;
    clock.observe(time);
    if (!follow_to(time)) sequencer.close_time(time);
  }

  ClusterClock& clock;
  Store store;
  Catalog catalog;
  OutcomeTable outcomes;
  LockTable locks;
  MultiWriteGate multi_writes;
  MultiWriteGate transaction_gate;
  Ledger ledger{locks, transaction_gate};
  Sequencer sequencer;
  Applier applier;
  TransactionTable transactions;
  replication::Replica* replica = nullptr;
  std::vector<Duty> duties;
  std::optional<net::TaskGroup> running_duties;
};

Engine::Engine(const std::string& directory, std::size_t memory_bytes, ClusterClock& clock)
    : impl_(std::make_unique<Impl>(*this, directory, memory_bytes, clock)) {}

Engine::~Engine() = default;

replication::StateMachine& Engine::state_machine() { return impl_->applier; }

void Engine::attach(replication::Replica& replica) {
  impl_->replica = &replica;
  impl_->sequencer.attach(replica);
}

void Engine::add_primary_duty(net::Loop& loop, std::function<void()> duty) {
  impl_->duties.push_back({&loop, std::move(duty)});
}

void Engine::close() {
  impl_->change_role(false);
  impl_->applier.flush(true);
}

ReadView Engine::read(const Namespace& name) const {
  while (true) {
    // In this order the entry is never older than the snapshot, and newer only for a moment.
    ReadView view{impl_->store.latest(), impl_->catalog.find(name)};
    if (view.entry.changed_at <= view.snapshot.time()) return view;
    impl_->sequencer.wait_for_applied_time(view.entry.changed_at);
  }
}

ReadView Engine::read_at(const Namespace& name, ClusterTime time) {
  ReadView view{snapshot_at(time)};
  view.entry = entry_at(view.snapshot, name);
  return view;
}

Snapshot Engine::snapshot_at(ClusterTime time) {
  impl_->make_final(time);
  return impl_->store.at(time);
}

CatalogEntry Engine::entry_at(const Snapshot& snapshot, const Namespace& name) const {
  CatalogEntry entry = impl_->catalog.find(name);
  if (entry.changed_at > snapshot.time()) return Catalog::read(snapshot, name);
  return entry;
}

ClusterTime Engine::final_time() const { return impl_->sequencer.final_time(); }

ClusterTime Engine::closed_time() const { return impl_->sequencer.closed_time(); }

bool Engine::wait_for_closed_time(ClusterTime time, net::Deadline deadline, bool advance) {
  if (advance) impl_->make_final(time);
  return impl_->sequencer.wait_for_closed_time(time, deadline);
}

ClusterTime Engine::newest_shared_commit() const { return impl_->ledger.newest_shared_commit(); }

void Engine::catch_up_to(ClusterTime time) {
  if (!impl_->follow_to(time)) impl_->sequencer.wait_for_stamps_up_to(time);
}

void Engine::wait_for_catalog_change(const Namespace& name, ClusterTime changed_at) {
  while (true) {
    const ClusterTime seen = impl_->sequencer.applied_time();
    const CatalogEntry entry = impl_->catalog.find(name);
    if (entry.changed_at != changed_at) {
      impl_->sequencer.wait_for_applied_time(entry.changed_at);
      return;
    }
    impl_->sequencer.wait_for_applied_time(ClusterTime::from_bits(seen.bits() + 1));
  }
}

void Engine::wait(Stamp stamp) { impl_->sequencer.wait(stamp); }

void Engine::confirm_primary() { impl_->replica->confirm_primary(impl_->sequencer.require_term()); }

void Engine::add_observer(KeyObserver& observer) { impl_->applier.add_observer(observer); }
void Engine::remove_observer(KeyObserver& observer) { impl_->applier.remove_observer(observer); }

std::unique_ptr<ChangedRecords> Engine::watch_records(TableId table) {
  return impl_->applier.watch_records(table);
}

std::int64_t Engine::approximate_bytes(TableId table) const {
  std::int64_t bytes = 0;
  net::run_blocking([&] { bytes = impl_->store.approximate_bytes(table); });
  return bytes;
}

const Catalog& Engine::catalog() const { return impl_->catalog; }
const Store& Engine::store() const { return impl_->store; }
ClusterClock& Engine::clock() { return impl_->clock; }
replication::Replica& Engine::replica() { return *impl_->replica; }
Sequencer& Engine::sequencer() { return impl_->sequencer; }
LockTable& Engine::locks() { return impl_->locks; }
OutcomeTable& Engine::outcomes() { return impl_->outcomes; }
MultiWriteGate& Engine::multi_writes() { return impl_->multi_writes; }
MultiWriteGate& Engine::transaction_gate() { return impl_->transaction_gate; }
TransactionTable& Engine::transactions() { return impl_->transactions; }
Ledger& Engine::ledger() { return impl_->ledger; }

}  // namespace ostraca::shard
