#include "shard/transaction/key_holds.h"

#include <algorithm>

#include "shard/transaction/ledger.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction.h"

namespace ostraca::shard {
namespace {

using cluster::HoldKeys;

// Several of a router's renewals, and so the longest that a dead router is in the way.
constexpr std::chrono::seconds kLease{5};
// Ends any cycle of waits that runs through the router's holds on other shards.
constexpr std::chrono::seconds kTakePatience{1};
// Longer than the pause before someone who was refused tries again.
constexpr std::chrono::milliseconds kPrecedence{200};

// A prepared transaction may be a hand-over, even one that an earlier primary admitted.
void await_prepared(Engine& engine, const Namespace& name, replication::Term term) {
  engine.sequencer().wait_for_stamped(term);
  for (const Ledger::Entry& prepared : engine.ledger().list(Ledger::Stage::kPrepared)) {
    const Preparation preparation = Preparation::decode(prepared->details);
    if (std::ranges::count(preparation.names, name.full()) != 0) prepared->wait();
  }
}

}  // namespace

void KeyHolds::serve(Engine& engine, const HoldKeys& request) {
  if (request.step == HoldKeys::Step::kTake) return take(engine, request);
  const replication::Term term = engine.sequencer().require_term();
  const std::string name(request.ns.full());
  const std::lock_guard lock(mutex_);
  std::map<Uuid, Hold>& holds = users_[name].holds;
  const auto hold = holds.find(request.id);
  // One that has expired is still good if nobody has been admitted in its place.
  const bool kept = hold != holds.end() && hold->second.term == term;
  if (kept && request.step == HoldKeys::Step::kRenew) {
    hold->second.expires = net::Clock::now() + kLease;
    return;
  }
  holds.erase(request.id);
  forget_if_unused(name);
  if (!kept) fail(ErrorCode::kQueryPlanKilled, "The hold on {} has been lost", name);
}

void KeyHolds::take(Engine& engine, const HoldKeys& request) {
  const net::TimeLimit limit(net::Clock::now() + kTakePatience, ErrorCode::kLockTimeout);
  const replication::Term term = engine.sequencer().require_term();
  const std::string name(request.ns.full());
  while (!try_add(engine, request, term)) {
    std::unique_lock lock(mutex_);
    const net::Deadline wanted_until = users_[name].wanted_until;
    if (net::Clock::now() < wanted_until) changed_.wait(lock, wanted_until);
  }
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, [&] { return users_[name].hand_overs == 0; });
  }
  await_prepared(engine, request.ns, term);
}

bool KeyHolds::try_add(Engine& engine, const HoldKeys& request, std::uint64_t term) {
  const MultiWriteGate::Pass pass(engine.multi_writes(), request.ns, this);
  const CatalogEntry entry = engine.catalog().find(request.ns);
  const std::string name(request.ns.full());
  // The end of the freeze may be waiting for this router's hold on another shard.
  if (entry.frozen()) fail(ErrorCode::kLockTimeout, "The placement of {} is changing", name);
  if (entry.routing_version() != request.version) {
    fail(ErrorCode::kStaleConfig, "The placement of {} has changed", name);
  }
  const std::lock_guard lock(mutex_);
  Users& users = users_[name];
  const net::Deadline now = net::Clock::now();
  if (now < users.wanted_until) return false;
  users.holds[request.id] = {term, now + kLease};
  return true;
}

void KeyHolds::begin_hand_over(const Namespace& name, Transaction& transaction) {
  const std::string& full = name.full();
  const std::lock_guard lock(mutex_);
  Users& users = users_[full];
  if (!admit(users)) {
    fail(ErrorCode::kLockTimeout, "A write to many documents of {} is running", full);
  }
  ++users.hand_overs;
  transaction.at_end([this, full] {
    const std::lock_guard ending(mutex_);
    --users_[full].hand_overs;
    forget_if_unused(full);
    changed_.notify_all();
  });
}

bool KeyHolds::admits_placement_change(const Namespace& name) {
  const std::string& full = name.full();
  const std::lock_guard lock(mutex_);
  const bool admitted = admit(users_[full]);
  forget_if_unused(full);
  return admitted;
}

bool KeyHolds::admit(Users& users) {
  const net::Deadline now = net::Clock::now();
  std::erase_if(users.holds, [now](const auto& row) { return row.second.expires < now; });
  if (!users.holds.empty()) {
    users.wanted_until = now + kPrecedence;
    return false;
  }
  users.wanted_until = {};
  changed_.notify_all();
  return true;
}

void KeyHolds::forget_if_unused(const std::string& name) {
  const Users& users = users_[name];
  if (users.holds.empty() && users.hand_overs == 0 && users.wanted_until <= net::Clock::now()) {
    users_.erase(name);
  }
}

}  // namespace ostraca::shard
